# The ledger on a real PostgreSQL server, which the tests start on loopback.

.PHONY: test-postgres bench-postgres

test-services: test-postgres

NO_STORE_TESTS := %/test_fuzz.py %/test_merkle.py %/test_notes.py

# What only PostgreSQL can do wrong, and then the ledger's own tests once more.
test-postgres: .venv/installed .tools/postgres ledger-tools otel-tools
	.venv/bin/pytest --numprocesses auto --store postgres \
		tests/ledger/postgres_only/on_*.py $(filter-out $(NO_STORE_TESTS),$(wildcard tests/ledger/test_*.py))

# A link to the folder of the server's programs: those installed, else conda-forge's or Debian's.
# Root runs them as `nobody`, who may have no way into this folder, so root's go elsewhere.
installed_postgres = dirname "$$(ls /usr/lib/postgresql/*/bin/initdb 2>/dev/null | sort -V | tail -n 1 \
	| grep . || command -v initdb)"
.tools/postgres:
	@mkdir -p .tools; programs=$$($(installed_postgres)); \
	if test -x "$$programs/initdb"; then :; \
	elif command -v micromamba >/dev/null; then \
		place="$(CURDIR)/.tools"; \
		test "$$(id -u)" != 0 || { place=$$(mktemp -d /var/tmp/tracekeep.XXXXXX) && chmod 755 "$$place"; }; \
		micromamba create --quiet --yes --root-prefix "$$place/mamba" \
			--prefix "$$place/postgresql" --override-channels -c conda-forge postgresql \
		&& programs="$$place/postgresql/bin"; \
	elif test "$$(id -u)" = 0 && command -v apt-get >/dev/null; then \
		apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes postgresql \
		&& programs=$$($(installed_postgres)); \
	fi; \
	test -x "$$programs/initdb" || { echo "Install PostgreSQL's server, or micromamba." >&2; exit 1; }; \
	ln -sfn "$$programs" $@

bench-postgres: .venv/installed .tools/postgres
	.venv/bin/python benchmarks/ledger_postgres.py
