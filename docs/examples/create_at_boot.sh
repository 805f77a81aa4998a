#!/bin/sh -e
# Has systemd create a user's two directories at each boot, and keep them after a logout. Run it once, as root.
user=$1
cat >"/etc/tmpfiles.d/spawngate-$user.conf" <<END
d /tmp/.spawngate-$(id -u "$user") 0700 $user - -
d /dev/shm/.spawngate-$(id -u "$user") 0700 $user - -
END
systemd-tmpfiles --create "spawngate-$user.conf"
loginctl enable-linger "$user"
