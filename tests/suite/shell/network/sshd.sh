# Serves ssh on the far host, with users and keys of its own. It needs a mount namespace of its own.
set -eu
ssh-keygen -q -t ed25519 -N '' -f ssh_host
ssh-keygen -q -t ed25519 -N '' -f id_ed25519
printf 'root:*:0:0::%s:/bin/sh\nsshd:*:65534:65534::/:/bin/false\n' "$PWD" > passwd
mount --bind passwd /etc/passwd
mount -t tmpfs none /run
mkdir /run/sshd
exec "$(command -v sshd)" -De -f /dev/null -h "$PWD/ssh_host" -o "AuthorizedKeysFile=$PWD/id_ed25519.pub" \
    -o StrictModes=no -o PidFile=none 2>&1
