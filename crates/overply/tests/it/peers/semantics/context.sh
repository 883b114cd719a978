mkdir -p dir/sub dir/empty other/sub links linked modes/private modes/shared 'odd [1]' packed/top/inner
echo a > a.txt; echo b > 'b c.txt'; echo hidden > .hidden.txt; echo ignored > ignored; echo ignored > .dockerignore
echo 1 > dir/one; echo 2 > dir/sub/two; echo other > other/one; echo 3 > other/sub/three; echo odd > 'odd [1]/é$x'
chmod 750 dir; chmod 700 other/sub

ln -s ../a.txt links/file; ln -s ../dir links/dir; ln -s /dir/one links/absolute; ln -s file links/chain
ln -s ../../../../a.txt links/escaping; ln -s nowhere links/dangling; ln -s loop links/loop

echo linked > linked/first; ln linked/first linked/second; mkdir linked/below; ln linked/first linked/below/third

echo run > modes/setuid; echo key > modes/private/key; touch modes/none
chown -R 1234:5678 modes; chmod 4755 modes/setuid; chmod 600 modes/private/key; chmod 700 modes/private
chmod 3775 modes/shared; chmod 0 modes/none

echo packed > packed/top/file; ln packed/top/file packed/top/inner/twin; ln -s ../file packed/top/inner/link
mkfifo packed/top/fifo; chmod 711 packed/top; chmod 775 packed
tar --owner=7 --group=8 -cf plain.tar -C packed top
tar --owner=7 --group=8 -czf dotted.tgz -C packed .
tar -cf parentless.tar -C packed top/inner/twin
cp dotted.tgz disguised.bin; echo text | gzip -n > text.gz; echo text > fake.tar; rm -r packed
