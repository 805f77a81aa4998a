# What `make systemd` runs as root in its guest, once for each boot.
set -eu
cd /opt

check() {
    python3 -m pytest -v -p no:cacheprovider --timeout 600 --tb short "$@"
}

if [ "$BOOT" = 2 ]; then
    check checks/check_reboot.py -k after
    exit
fi

cp -r /share checks
chmod -R a+rX checks
python3 -m venv --system-site-packages spawngate
spawngate/bin/pip install --quiet --no-index checks/*.whl
ln -s /opt/spawngate/bin/spawngate /usr/local/bin

if [ -e checks/larger ]; then
    check -s checks/check_learning.py
    exit
fi

check checks/check_memory.py checks/check_services.py checks/check_hardened.py -k "$(cat checks/selection)"
check checks/check_reboot.py -k before
systemctl reboot
exec sleep infinity
