mkdir -p src migrations
echo 'module example.org/server' > go.mod; echo 'example.org/dep v1' > go.sum
echo main > src/main.go; echo up > migrations/001.up.sql; echo notes > migrations/notes.txt
