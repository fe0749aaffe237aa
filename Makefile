# Each target first installs what it needs; see docs/contributing.md.

export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)
# make itself would look for cargo on the PATH that it was started with.
CARGO := env cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
TESTBED := $(TARGET)/debug/holdfast-testbed

# Built-in drills that `long` runs, so that CI stays under an hour.
SLOW_DRILLS := add-ons all-sites-dark apiserver-restart autonomy-expires autonomy-without-pool clean-shutdown \
	control-plane-away controller-manager-restart ctrl-down-pool-dark ctrl-handover ctrl-restart \
	dark-site-failover evicted-node-boots fencing flapping-uplink flicker-restart hold-limit hung-hub images \
	leader-frozen leader-partition learner-uplink lease-bad-links lease-hub-faults lease-label lease-split-lan \
	lease-voters lost-node-returns node-partition node-partition-real peer-replaces-pod pool-autonomy-off \
	pool-partition pool-power-cycle relay shop site-access slow-uplink split-lan standby standby-in-the-dark \
	sticky-addresses thin-uplink very-slow-uplink voters-lost wrong-clock zero-toleration
QUICK_DRILLS := $(filter-out $(SLOW_DRILLS),$(basename $(notdir $(wildcard testbed/drills/*.yaml))))

.PHONY: manifests bench long drill test lint build setup

# A tour of the policy table on a real control plane.
drill: build
	scripts/with-namespaces.sh $(TESTBED) drill

# Every test, and the quick drills. Real nodes need root.
test: build
	$(CARGO) test --workspace --locked --no-fail-fast --config 'target."cfg(unix)".runner = ["$(CURDIR)/scripts/as-root.sh"]'
	scripts/as-root.sh $(TESTBED) drill $(QUICK_DRILLS) --html $(TARGET)/drills.html --junit $(TARGET)/drills.xml

# Long drills and sweeps, which `test` leaves out.
long: build
	scripts/as-root.sh $(TESTBED) drill $(SLOW_DRILLS)
	release=$$(scripts/build-release.sh) && HOLDFAST_TESTBED_RELEASE=$$release scripts/as-root.sh $(TESTBED) drill testbed/drills/long/upgrade.yaml
	scripts/as-root.sh $(TESTBED) drill --production-timings testbed/drills/long/bad-links.yaml testbed/drills/long/slow-links.yaml testbed/drills/long/relay-bad-links.yaml
	scripts/as-root.sh $(TESTBED) drill testbed/drills/long/flicker-after-hold.yaml
	scripts/as-root.sh $(TESTBED) drill $(patsubst %,testbed/drills/long/%.yaml,dark-30-days dark-400-days one-command like-eks like-k3s thousand-sites token-login)
	scripts/as-root.sh $(TESTBED) drill --production-timings testbed/drills/long/mass-start.yaml
	$(CARGO) run --release --locked --bin holdfast-sim -- eviction --seeds 500000
	$(CARGO) run --release --locked --bin holdfast-sim -- eviction --seeds 500000 --first 500000 --bad-links
	$(CARGO) run --release --locked --bin holdfast-sim -- leases --seeds 20000
	$(CARGO) run --release --locked --bin holdfast-sim -- fleet --nodes 50000 --rate 2000
	scripts/as-root.sh $(TESTBED) soak --bad-links --nodes 3 --duration 1h

# Release builds beside nginx and kubectl proxy; see docs/performance.md. `make bench ARGS=--all`.
bench: setup
	$(CARGO) build --workspace --release --locked
	scripts/as-root.sh $(TARGET)/release/holdfast-testbed bench $(ARGS)

lint: setup
	$(CARGO) fmt --all --check
	$(CARGO) check --workspace --all-targets --locked
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

build: setup
	$(CARGO) build --workspace --locked

# Writes the generated files of deploy/ again. The tests fail until this has been done.
manifests: build
	$(TARGET)/debug/holdfast-ctrl crds >deploy/manifests/00-crds.yaml
	HOLDFAST_REGENERATE=1 $(CARGO) test --workspace --locked --test chart_files plain_manifest

setup:
	@scripts/setup.sh
