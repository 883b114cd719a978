mkdir -p src config target/debug
echo '[package]' > Cargo.toml; echo serde > Cargo.lock
echo main > src/main.rs; echo old > src/old.rs; echo host > target/debug/server
echo 'port = 80' > config/production.toml; ln -s production.toml config/default.toml
printf '*\n!src\n!config/*.toml\n!Cargo.*\n' > .dockerignore
