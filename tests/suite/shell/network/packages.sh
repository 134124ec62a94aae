# Fills the current folder with what the far host serves: a page, a wheel, a crate, a repository and a certificate.
set -eu
echo far-words > page

new_key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1'
openssl req -x509 $new_key -subj /CN=authority -keyout authority.key -out authority.pem -addext keyUsage=keyCertSign
openssl req -x509 $new_key -subj /CN=files.test -keyout host.key -out host.pem -CA authority.pem -CAkey authority.key \
    -addext subjectAltName=DNS:files.test -addext basicConstraints=CA:FALSE

mkdir -p simple/demo demo-1.0.dist-info
echo 'print("wheel-words")' > demo.py
printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n' > demo-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > demo-1.0.dist-info/WHEEL
touch demo-1.0.dist-info/RECORD
python3 -m zipfile -c simple/demo/demo-1.0-py3-none-any.whl demo.py demo-1.0.dist-info

mkdir -p index/de/mo demo-1.0.0/src
printf '[package]\nname = "demo"\nversion = "1.0.0"\n' > demo-1.0.0/Cargo.toml
touch demo-1.0.0/src/lib.rs
tar -czf demo.crate demo-1.0.0
echo '{"dl": "https://files.test/{crate}.crate"}' > index/config.json
sum=$(sha256sum demo.crate | cut -d' ' -f1)
echo "{\"name\": \"demo\", \"vers\": \"1.0.0\", \"deps\": [], \"features\": {}, \"cksum\": \"$sum\"}" > index/de/mo/demo

git init -q repository
git -C repository -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m commit-words
git -C repository update-server-info
