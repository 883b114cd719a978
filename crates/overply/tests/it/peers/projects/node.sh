mkdir -p src public/img node_modules/left-over .git
echo '{"name": "shop"}' > package.json
printf 'express\ntypescript\n@types/node\n' > package-lock.json
echo main > src/main.ts; echo test > src/main2.test.ts; echo logo > public/img/logo.svg
echo host > node_modules/left-over/index.js; echo ref > .git/HEAD; echo TOKEN=1 > .env; echo TOKEN= > .env.example
printf 'node_modules\n.git\n.env*\n!.env.example\n**/*.test.ts\n' > .dockerignore
