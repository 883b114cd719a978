#!/bin/sh -e
# Plays a package manager or a compiler. It treats files as the real one does: it stages and renames, links from
# a cache, and prunes. What it writes records what it saw, so a wrong input shows in the image.

record() {
    mkdir -p "$(dirname "$1")"
    output=$1
    shift
    {
        echo "$call in $PWD as $(id -u):$(id -G), umask $(umask)"
        env | grep -v -e ^HOSTNAME= -e ^SHLVL= -e ^OLDPWD= -e ^_= | sort
        find "$@" -type f | sort | xargs md5sum
    } >"$output"
}

call="${0##*/} $*"
case $call in
"groupadd -g"*) echo "$3:x:$2:" >>/etc/group ;;
"useradd -u"*)
    for name; do :; done
    gid=$(grep "^$4:" /etc/group | cut -d: -f3)
    { cat /etc/passwd && echo "$name:x:$2:$gid::/home/$name:/bin/sh"; } >/etc/passwd+
    ln -f /etc/passwd /etc/passwd-
    mv /etc/passwd+ /etc/passwd
    if [ "$5" = -m ]; then mkdir -m 700 "/home/$name" && chown "$2:$gid" "/home/$name"; fi
    ;;
"apk add"* | "apt-get install"*)
    record /usr/lib/libssl.so.3 /etc/passwd
    ln -sf libssl.so.3 /usr/lib/libssl.so
    record /etc/ssl/certs/ca-certificates.crt /etc/group
    touch /var/cache/apt/package.deb
    ;;
"apt-get update") record /var/lib/apt/lists/main_Packages /etc/passwd ;;
"npm ci")
    mkdir -p node_modules/.bin "$HOME/.npm/_cacache"
    while read -r package; do
        record node_modules/.staging/index.js package.json
        mkdir -p "$(dirname "node_modules/$package")"
        mv node_modules/.staging "node_modules/$package"
        chmod +x "node_modules/$package/index.js"
        ln -s "../$package/index.js" "node_modules/.bin/${package##*/}"
    done <package-lock.json
    ;;
"npm run build") record dist/server.js src node_modules ;;
"npm prune"*) rm -r node_modules/@types node_modules/typescript node_modules/.bin/node node_modules/.bin/typescript ;;
"python -m venv"*)
    mkdir -p "$3/bin" "$3/lib/site-packages"
    ln -s lib "$3/lib64"
    ln -s /usr/local/bin/python "$3/bin/python"
    ;;
"pip install"*)
    while read -r package; do
        record "$HOME/.cache/pip/$package.whl" requirements.txt
        record "$VIRTUAL_ENV/lib64/site-packages/$package/__init__.py" "$HOME/.cache/pip/$package.whl"
    done <requirements.txt
    ;;
"python manage.py collectstatic"*) record static/manifest.json src "$VIRTUAL_ENV" ;;
"go mod download")
    record "$GOPATH/pkg/mod/example.org/dep@v1/dep.go" go.mod go.sum
    chmod -R a-w "$GOPATH/pkg/mod/example.org/dep@v1"
    ;;
"go build -o"*)
    record /tmp/go-build/a.out . "$GOPATH/pkg/mod"
    chmod +x /tmp/go-build/a.out
    mkdir -p "$(dirname "$3")"
    mv /tmp/go-build/a.out "$3"
    ;;
"mvn -B dependency:go-offline") record "$HOME/.m2/repository/org/example/dep-1.0.jar" pom.xml .mvn ;;
"mvn -B package"*)
    record target/classes/application/Main.class src
    record target/classes/dependencies/BOOT-INF/lib/dep-1.0.jar "$HOME/.m2"
    mkdir target/classes/snapshot-dependencies
    tar -cf target/shop-1.4.0.jar -C target/classes .
    ;;
"java -Djarmode=layertools -jar"*) tar -xf "$3" ;;
"cargo build"*)
    [ -e target/release/deps/libserde.rlib ] || record target/release/deps/libserde.rlib Cargo.lock
    record target/release/deps/server-5f1c src target/release/deps/libserde.rlib
    chmod +x target/release/deps/server-5f1c
    ln -f target/release/deps/server-5f1c target/release/server
    ;;
*)
    echo "no stand-in for: $call" >&2
    exit 1
    ;;
esac
