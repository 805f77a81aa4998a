# The wheel on a Debian 12 machine with systemd and cgroup v2, under qemu. It needs root on Debian 12.
.PHONY: systemd

GUEST_TOOLS := e2fsprogs mmdebstrap qemu-system-x86
GUEST_SHARE := build/systemd/share

# K='forking or slice' for some tests, as with pytest's -k.
systemd: wheel
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(GUEST_TOOLS)
	rm -rf $(GUEST_SHARE)
	mkdir -p $(GUEST_SHARE)
	cp -r dist/*.whl docs/examples tests/support tests/systemd/* $(GUEST_SHARE)
	@# The guest has no network, and Debian's builds of these are too old.
	$(BIN)/python -m pip download --quiet --no-deps --dest $(GUEST_SHARE) shtab wcwidth
	echo '$(K)' >$(GUEST_SHARE)/selection
	GUEST_CACHE=$(CURDIR)/build/systemd/image GUEST_MB=1024 .ci/guest $(GUEST_SHARE) tests/systemd/boot.sh
	touch $(GUEST_SHARE)/larger
	GUEST_CACHE=$(CURDIR)/build/systemd/image GUEST_MB=2048 .ci/guest $(GUEST_SHARE) tests/systemd/boot.sh
