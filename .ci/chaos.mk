# The long forms of tests/faults. All but kills and soak need root.
ADMISSIONS ?= 1000000
KILLS ?= 1000
CYCLES ?= 1000000
TEST_UID ?= 61000

.PHONY: chaos kills soak test-as-user

chaos: build
	PYTHONPATH=tests $(BIN)/python -m faults.chaos $(ADMISSIONS) $(if $(SEED),--seed $(SEED))

kills: build
	PYTHONPATH=tests $(BIN)/python -m faults.kills $(KILLS)

soak: build
	SOAK_CYCLES=$(CYCLES) $(BIN)/pytest -q -s $(call test_timeout,3600) tests/faults/test_soak.py \
		$$(grep -rl --include='test_*.py' support.repeats tests)

# The user's /tmp is the run's own. Its ledgers are not there, where `spawngate doctor` would rightly see a split.
test-as-user: build
	folder=$$(mktemp -d -p /var/tmp) && trap 'rm -rf "$$folder"' EXIT && chown $(TEST_UID) "$$folder" && \
	unshare --mount $(BIN)/python tests/faults/private_tmp.py \
		setpriv --reuid=$(TEST_UID) --regid=$(TEST_UID) --clear-groups \
		env TMPDIR="$$folder" HOME="$$folder" USER=user LOGNAME=user \
		$(BIN)/pytest -q -p no:cacheprovider $(or $(PYTEST_ARGS),-n 4)
