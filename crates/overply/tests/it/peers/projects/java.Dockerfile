FROM temurin:21 AS Build
WORKDIR /workspace/app
COPY mvnw .
COPY .mvn .mvn
COPY pom.xml .
RUN ./mvnw -B dependency:go-offline
COPY src src
RUN ./mvnw -B package -DskipTests

FROM temurin:21 AS layers
WORKDIR application
ARG JAR_FILE=/workspace/app/target/*.jar
COPY --from=build ${JAR_FILE} application.jar
RUN java -Djarmode=layertools -jar application.jar extract

FROM temurin:21
MAINTAINER The shop's team
VOLUME /tmp
ADD agent-*.tar.gz /opt/
RUN mv /opt/agent-2.1 /opt/agent && chgrp -R 0 /opt/agent && chmod -R g+rwX /opt/agent
RUN groupadd -g 1200 spring && useradd -u 1201 -g spring spring
USER spring:spring
WORKDIR /application
COPY --from=layers application/dependencies/ ./
COPY --from=layers application/snapshot-dependencies/ ./
COPY --from=1 application/application/ ./
ENV JAVA_OPTS="-XX:MaxRAMPercentage=75 -javaagent:/opt/agent/lib/agent.jar" SPRING_PROFILES_ACTIVE=
EXPOSE 8080-8081
HEALTHCHECK CMD ["wget", "-q", "--spider", "localhost:8081"]
ENTRYPOINT exec java $JAVA_OPTS org.springframework.boot.loader.launch.JarLauncher
