mkdir -p src/__pycache__ docker media
printf 'django\ngunicorn\n' > requirements.txt
echo manage > manage.py; echo main > src/main.py; touch src/__init__.py
echo stale > src/__pycache__/main.pyc; echo private > src/settings.ini; chmod 640 src/settings.ini
printf '#!/bin/sh\r\nexec "$@"\r\n' > docker/entrypoint
printf '**/__pycache__/\n*.md\n.dockerignore\n' > .dockerignore; echo read > README.md
