# Each target creates the virtual environment that it needs. PYTHON=python3.15 selects its Python.
SUPPORTED := 3.14 3.15
ARGS ?=
ALL := -e ".[train,bench,jax,notebooks,docs,dev]"
JUPYTERLAB := -e ".[train,notebooks]" jupyterlab
TESTING := hypothesis pytest pytest-xdist
PYTEST := pytest -q -n 2 --dist worksteal $(ARGS)
# uv does not compile bytecode. Without a bytecode cache, every import of torch is slow.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: train notebook test lint docs bench bench-peers test-slow test-live test-integrations test-language-models test-oldest FORCE

train: .venv/has-train
	.venv/bin/battle-pairs train $(ARGS)

# Starts in the repository root, so that JupyterLab can also open the docs.
notebook: .venv/has-jupyterlab
	.venv/bin/jupyter lab --LabApp.default_url=/lab/tree/notebooks/1_tour.ipynb $(ARGS)

test: .venv/has-all
	.venv/bin/$(PYTEST) -m "not slow"

# The notebooks that train, and the longest tests of training and compilation.
test-slow: .venv/has-all
	.venv/bin/$(PYTEST) -m slow

lint: .venv/has-all
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo --no-cache

# Builds the manual in build/site/, and fails on a broken link or anchor.
docs: .venv/has-all
	.venv/bin/sphinx-build --quiet --fail-on-warning --fresh-env -c docs -d build/doctrees . build/site $(ARGS)

bench: .venv/has-all
	.venv/bin/battle-pairs bench $(ARGS)

# The headline ratio, with PufferLib and EnvPool too. It needs Linux on x86-64, and a C compiler.
bench-peers: .venv-peers/ready
	.venv-peers/bin/battle-pairs bench batch $(ARGS)

# The notebooks and the play widget in a running JupyterLab, and the viewer in Firefox.
test-live: .venv/has-all .venv/has-jupyterlab
	.venv/bin/pytest -q tests/live $(ARGS)

# TorchRL, Tianshou and RLlib, after the libraries for language models.
test-integrations: test-language-models .venv-heavy/ready
	.venv-heavy/bin/pytest -q tests/examples/test_heavy_examples.py $(ARGS)

# transformers, TRL and verifiers. One test downloads a model of 270 MB.
test-language-models: .venv-text/ready
	.venv-text/bin/pytest -q tests/text/test_model_libraries.py $(ARGS)

# The oldest versions that pyproject.toml allows.
test-oldest: .venv-oldest/ready
	.venv-oldest/bin/$(PYTEST)

# Checks the Python version, and creates the environment if it is missing or has another version.
# Without PYTHON, an environment with a supported version is kept.
DEFAULT_PYTHON = $(or $(firstword $(foreach v,$(SUPPORTED),$(shell python$(v) -c '' >/dev/null 2>&1 && echo python$(v)))),python3)
# Ray, verifiers, the baseline environments and the oldest versions are not all built for Python 3.15.
$(addsuffix /ready,.venv-heavy .venv-text .venv-peers .venv-oldest): SUPPORTED := 3.14
.PRECIOUS: %/pyvenv.cfg
%/pyvenv.cfg: FORCE
	@get_version() { "$$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null; }; \
	is_supported() { case " $(SUPPORTED) " in *" $$1 "*) ;; *) false ;; esac; }; \
	python="$(or $(PYTHON),$(DEFAULT_PYTHON))"; \
	current=$$(test -x $*/bin/pip && get_version $*/bin/python); requested=$$(get_version "$$python"); \
	if is_supported "$$current" && { [ -z "$(PYTHON)" ] || [ "$$current" = "$$requested" ]; }; then exit 0; fi; \
	if ! is_supported "$$requested"; then \
		echo "This needs Python $(subst $() , or ,$(SUPPORTED)), but $$python is $${requested:-not installed}." \
			"Select another: make $(MAKECMDGOALS) PYTHON=python$(lastword $(SUPPORTED))" >&2; \
		exit 1; \
	fi; \
	echo "Creating $* with Python $$requested"; "$$python" -m venv --clear $*

# $(call install,constraints file,requirements)
define install
	$(@D)/bin/pip install --quiet -c requirements/pinned.txt uv
	$(@D)/bin/uv pip install --quiet --system-certs --python $(@D) -c $(1) $(2)
endef

.venv/has-train: .venv/pyvenv.cfg pyproject.toml requirements/pinned.txt
	$(call install,requirements/pinned.txt,-e ".[train]")
	touch $@

.venv/has-jupyterlab: .venv/pyvenv.cfg pyproject.toml requirements/pinned.txt
	$(call install,requirements/pinned.txt,$(JUPYTERLAB))
	touch $@

.venv/has-all: .venv/pyvenv.cfg pyproject.toml requirements/pinned.txt
	$(call install,requirements/pinned.txt,$(ALL))
	touch $@

.venv-heavy/ready .venv-text/ready: .venv-%/ready: .venv-%/pyvenv.cfg pyproject.toml requirements/%.txt
	$(call install,requirements/$*.txt,-r requirements/$*.txt -e .)
	touch $@

# PufferLib's own build compiles all its games and needs an older NumPy. This builds one, with its flags.
.venv-peers/ready: PUFFER = $(abspath $(@D))/pufferlib-3.0.0
.venv-peers/ready: .venv-peers/pyvenv.cfg pyproject.toml requirements/peers.txt
	$(call install,requirements/pinned.txt,-r requirements/peers.txt -e ".[bench]")
	$(@D)/bin/unearth --no-binary --download $(abspath $(@D)) pufferlib==3.0.0 >/dev/null
	tar -xzf $(@D)/pufferlib-3.0.0.tar.gz -C $(@D)
	cd "$(PUFFER)" && $(CC) -shared -fPIC -O2 -flto -fwrapv -w -DNDEBUG -DPLATFORM_DESKTOP \
		-Bsymbolic-functions -I raylib-5.5_linux_amd64/include \
		-I "$$("$(abspath $(@D))/bin/python" -c 'import numpy; print(numpy.get_include())')" \
		-I "$$("$(abspath $(@D))/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
		pufferlib/ocean/tripletriad/binding.c raylib-5.5_linux_amd64/lib/libraylib.a \
		-o pufferlib/ocean/tripletriad/binding.so
	echo "$(PUFFER)" > "$$(echo $(@D)/lib/python*/site-packages)/pufferlib.pth"
	touch $@

.venv-oldest/ready: .venv-oldest/pyvenv.cfg pyproject.toml requirements/oldest.txt
	$(call install,requirements/oldest.txt,-e ".[train]" $(TESTING))
	touch $@
