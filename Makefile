PYTHON ?= python3
VENV ?= .venv
# Most cluster tests wait on timers, so more workers than cores still pays.
WORKERS ?= 3
KUBERNETES_VERSION ?= 1.34
DESCHEDULER ?=
KARPENTER ?=
CLUSTER_AUTOSCALER ?=
BENCH ?=
REBOOTS ?= 10
DIST ?= dist
RELEASE_URL ?= https://downloads.example.com/taintwise
RELEASE_VALUES ?=

BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
export KUBERNETES_VERSION
export KARPENTER
export CLUSTER_AUTOSCALER

.PHONY: demo test conformance image-test real-kubelet lint chart reference docs release bench

demo: $(VENV)/.installed
	@for example in examples/*/; do \
		printf '\n$$ taintwise check %s\n' "$${example%/}"; \
		"$(BIN)/taintwise" check "$${example%/}" --fail-on never || exit; \
	done

# Many tests start taintwise as a process. Where Python may not write bytecode, each would compile the package again.
test: $(VENV)/.installed-dev
	@"$(BIN)/python" -m compileall -q src
	"$(BIN)/pytest" -n $(WORKERS) --dist loadfile

conformance: $(VENV)/.installed-dev
	"$(BIN)/pytest" -n $(WORKERS) -m conformance

image-test: $(VENV)/.installed-dev
	"$(BIN)/pytest" -m image tests/image

real-kubelet: $(VENV)/.installed-dev
	REBOOTS="$(REBOOTS)" "$(BIN)/pytest" -s -m real_kubelet tests/realkubelet

lint: $(VENV)/.installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

chart: $(VENV)/.installed-dev
	PYTHONPATH=tests "$(BIN)/python" -m chart.generated

reference: $(VENV)/.installed-dev
	PYTHONPATH=tests "$(BIN)/python" -m manual.generated

docs: $(VENV)/.installed-dev
	PYTHONPATH=tests "$(BIN)/python" -m manual.site_builder

release: $(VENV)/.installed-dev
	"$(BIN)/python" release/build.py "$(DIST)" --url "$(RELEASE_URL)" --values "$(RELEASE_VALUES)"

bench: $(VENV)/.installed-dev
	DESCHEDULER="$(DESCHEDULER)" PYTHONPATH=tests "$(BIN)/python" -m bench $(BENCH)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv "$(VENV)"

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	@touch "$@"

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch "$@" "$(VENV)/.installed"
