mkdir -p src .mvn/wrapper agent/agent-2.1/lib target
echo '<project/>' > pom.xml; echo url > .mvn/wrapper/maven-wrapper.properties
printf '#!/bin/sh\nexec mvn "$@"\n' > mvnw; chmod +x mvnw
echo main > src/main.java; echo stale > target/shop-0.9.jar; echo target/ > .dockerignore
echo agent > agent/agent-2.1/lib/agent.jar; tar --owner=501 --group=20 -czf agent-2.1.tar.gz -C agent agent-2.1
