# make run           set up and serve; pass options as in `make run ARGS="--port 9000"`
# make example       set up and run the example shop, with a pretend provider; SHOP=node or php
# make test          set up and run the tests; ARGS goes to pytest
# make test-all      also test-slow, which needs more servers, and test-brokers
# make test-containers  run docker-compose.yml under Podman, as root
# make chaos         break things under load and check the promises; ARGS="--help" lists options
# make bench         measure orderclock beside its peers; ARGS="--help" lists options
# make lint          ruff, strict mypy and import-linter
# make requirements  pin what pyproject.toml asks for; ARGS=--upgrade moves to the newest versions

.PHONY: run example test test-slow test-brokers test-containers test-all test-servers stripe-mock \
	jars maven chaos bench lint requirements

# Tests start hundreds of processes, and without cached bytecode each would compile everything.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
# Tests mostly wait, so several files run at once. ARGS=-n0 runs one at a time.
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
PIN := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--no-header --no-annotate
SLOW_SERVERS := wrk redis-server postgresql docker-compose chromium nginx pgbouncer redis-7 redis-8 valkey maven npm php prometheus faketime buildah mmdebstrap
BROKER_SERVERS := redis-server postgresql iproute2 rabbitmq-3 rabbitmq-4

run: .venv/installed .venv/looked-for-redis
	@PATH="$$PATH:$$PWD/.servers/bin" exec $(BIN)/orderclock serve $(ARGS)

example: .venv/installed-dev
	@exec examples/run $(ARGS)

test: .venv/installed-dev
	@scripts/get-servers redis-server postgresql
	$(PYTEST) -n 4 -m "not slow and not broker and not containers" $(ARGS)

test-slow: .venv/installed-dev
	@scripts/get-servers stripe-mock $(SLOW_SERVERS)
	$(PYTEST) -n 3 -m "slow and not broker" $(ARGS)

# With no network, since some of these servers listen on every interface.
test-brokers: .venv/installed-dev jars
	@scripts/get-servers $(BROKER_SERVERS)
	scripts/offline $(BIN)/pytest -m broker $(ARGS)

test-containers: .venv/installed-dev
	@scripts/get-servers docker-compose iproute2 buildah mmdebstrap podman
	$(BIN)/pytest -m containers $(ARGS)

# Two suites at a time: the brokers' tests mostly wait. The two long ones start first, and the
# quick one follows whichever ends sooner.
test-all: .venv/installed-dev test-servers stripe-mock jars
	@$(MAKE) --no-print-directory --jobs=2 test-slow test-brokers test

test-servers: maven
	@scripts/get-servers $(SLOW_SERVERS) $(BROKER_SERVERS)

# Targets of their own, so that they can compile and download beside the other servers.
stripe-mock:
	@scripts/get-servers stripe-mock

jars: maven
	@scripts/get-jars kafka rocketmq rocketmq4 elasticjob xxl-job/2 xxl-job/3

# Before both, since the system's packages take one installer at a time.
maven:
	@scripts/get-servers maven

chaos: .venv/installed-dev
	@scripts/get-servers redis-server postgresql
	$(BIN)/python -m chaos $(ARGS)

bench: .venv/installed-dev
	@scripts/get-servers redis-server postgresql wrk maven npm
	$(BIN)/python -m bench $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

requirements: | $(BIN)/pip
	$(PIP) install uv
	$(PIN) --output-file requirements.txt $(ARGS)
	$(PIN) --output-file requirements-extras.txt --all-extras --constraints requirements.txt $(ARGS)
	$(PIN) --output-file requirements-dev.txt --group dev --all-extras \
		--constraints requirements-extras.txt $(ARGS)

$(BIN)/pip:
	@scripts/make-venv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/pip
	@echo "Installing orderclock into .venv"
	@$(PIP) install --requirement requirements.txt --editable .
	@touch $@

.venv/installed-dev: requirements-dev.txt client/pyproject.toml .venv/installed
	@echo "Installing the development tools into .venv"
	@$(PIP) install --no-compile --requirement requirements-dev.txt --editable ./client
	@touch $@

# Tried once only, so that a machine where no Redis can be had still starts quickly.
.venv/looked-for-redis: | $(BIN)/pip
	@command -v valkey-server >/dev/null || scripts/get-servers --local-only redis-server || true
	@touch $@
