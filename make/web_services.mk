# The web view with real services, which the tests start on loopback.

.PHONY: test-proxy test-ledger-pages

test-services: test-proxy test-ledger-pages

test-proxy: .venv/installed .tools/caddy chromium
	.venv/bin/pytest tests/web/behind_proxy.py

# The ledger's pages with a real timestamp authority, and on PostgreSQL.
test-ledger-pages: .venv/installed .tools/postgres
	.venv/bin/pytest tests/web/ledger_with_services.py

# A link to Caddy: the one installed, else conda-forge's or Debian's. Debian's package is only
# unpacked, since installing it would start a server on port 80.
.tools/caddy:
	@mkdir -p .tools; program=$$(command -v caddy); place=$$(cd .tools && pwd -P); \
	if test -n "$$program"; then :; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --root-prefix "$$place/mamba" \
			--prefix "$$place/proxy" --override-channels -c conda-forge caddy \
		&& program="$$place/proxy/bin/caddy"; \
	elif command -v apt-get >/dev/null; then \
		test "$$(id -u)" != 0 || apt-get update; \
		mkdir -p "$$place/proxy" && (cd "$$place/proxy" && apt-get download caddy && dpkg -x caddy_*.deb .) \
		&& program="$$place/proxy/usr/bin/caddy"; \
	fi; \
	test -x "$$program" || { echo "Install Caddy, or micromamba." >&2; exit 1; }; \
	ln -sfn "$$program" $@
