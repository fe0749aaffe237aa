# Each target first installs what it needs; see docs/contributing.md.

export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)
# make itself would look for cargo on the PATH that it was started with.
CARGO := env cargo
TESTBED := $(or $(CARGO_TARGET_DIR),target)/debug/holdfast-testbed

.PHONY: drill test lint build setup

# A tour of the policy table on a real control plane.
drill: build
	scripts/with-namespaces.sh $(TESTBED) drill

# Every test and every drill. Real nodes need root.
test: build
	$(CARGO) test --workspace --locked --config 'target."cfg(unix)".runner = "$(CURDIR)/scripts/as-root.sh"'
	scripts/as-root.sh $(TESTBED) drill --all

lint: setup
	$(CARGO) fmt --all --check
	$(CARGO) check --workspace --all-targets --locked
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

build: setup
	$(CARGO) build --workspace --locked

setup:
	@scripts/setup.sh
