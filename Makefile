PYTHON ?= python3
# Colab has 3.13, and its packages have no wheels for later ones.
COLAB_PYTHON ?= >=3.11,<3.14
MODEL ?= local
CONDA ?= micromamba
VENV ?= .venv
SERVERS := $(VENV)-servers
WINDOWS := $(VENV)-windows
BIN := $(VENV)/bin
READY := $(VENV)/.ready
BUNDLE := labextension/prebuilt/static

# uv installs no bytecode, and without it every kernel and command would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup labextension model demo lessons lab test lint bench pictures reference fuzz lock
.PHONY: bench-model test-colab test-lowest test-hub test-servers test-live test-windows

setup: $(READY)

# An editable install copies the bundle, so a new one is installed again.
$(READY): pyproject.toml requirements.lock $(wildcard $(BUNDLE)/*)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirements requirements.lock --editable .
	touch $@

model: $(READY)
	$(BIN)/python -m gptmagic.models.local

demo: $(READY)
	@$(BIN)/python -m gptmagic.models.local > /dev/null
	@$(BIN)/python notebooks/demo.py

# Refreshes the lessons' saved outputs from their recordings. No model is asked.
lessons: $(READY)
	$(BIN)/gptmagic record --replay --yes notebooks/*.ipynb

lab: $(READY)
	$(BIN)/jupyter lab notebooks/tutorial.ipynb

# Without the model its tests skip, except in CI, where they fail.
test: $(READY) $(VENV)/ipykernel6
	-$(BIN)/python -m gptmagic.models.local
	$(BIN)/pytest --numprocesses 2 --dist loadgroup
	GPTMAGIC_YES=1 GPTMAGIC_REPLAY=1 $(BIN)/pytest --nbval notebooks

# The widgets are tested on the older kernel too, which lies beside the locked one.
$(VENV)/ipykernel6: | $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --target $@ \
		ipykernel==6.31.0 nest-asyncio==1.6.0

# Makes the environment $(VENV)-$(1) on Python $(2), with the extras $(3) and the pins that the
# command $(4) prints. Whatever the pins leave free stays as it is locked.
define environment
	$(BIN)/uv venv --quiet --allow-existing --python "$(2)" $(VENV)-$(1)
	$(4) > $(VENV)-$(1)/pins.txt
	cp requirements.lock $(VENV)-$(1)/all.txt
	$(BIN)/uv pip compile --quiet --python $(VENV)-$(1) $(3:%=--extra %) --group dev \
		--constraints $(VENV)-$(1)/pins.txt --output-file $(VENV)-$(1)/all.txt pyproject.toml
	$(BIN)/uv pip install --quiet --python $(VENV)-$(1) --exact -r $(VENV)-$(1)/all.txt --editable .
endef
BOUNDS := $(BIN)/python -m tests.platforms.bounds
PYTEST := bin/pytest --numprocesses 2 --dist loadgroup
# Each target has about a minute. A new dependency needs a test here that uses it.
KERNEL_TESTS ?= notebook/test_kernel.py notebook/test_magics.py notebook/test_completion.py \
	notebook/test_agents.py notebook/test_debugging.py notebook/test_variables.py \
	tools/functions/test_kernel.py runtime/test_kernel.py platforms
QUICK_TESTS ?= views agentscript/test_parser.py sdk/test_batch.py sdk/test_task_runner.py \
	models/test_servers.py models/test_prices.py engine/test_spans.py runtime/test_stopping.py \
	models/test_local_download.py::test_many_tasks_share_one_first_use_that_outlives_the_first_of_them \
	sdk/test_attachments.py tools/functions tools/test_builtins.py tools/test_credentials.py \
	tools/test_openapi_documents.py notebook/test_kernel.py::test_a_form_can_be_cancelled[7]
EXTRAS_TESTS ?= evals/test_improving.py::test_the_teacher_draws_on_the_budget_and_its_failure_is_raised \
	models/test_protocols.py notebook/browser/test_highlighting.py \
	tools/test_sandbox.py::test_a_runaway_ends_its_step_alone \
	tools/test_mcp.py::test_a_real_server_gives_tools_instructions_text_images_and_errors \
	cli/test_record.py::test_it_asks_afresh_saves_outputs_and_prunes_only_entries

test-colab: model
	$(call environment,colab,$(COLAB_PYTHON),local providers mcp,cat tests/platforms/colab.txt)
	$(VENV)-colab/$(PYTEST) $(KERNEL_TESTS:%=tests/%)
	GPTMAGIC_YES=1 $(VENV)-colab/bin/pytest --nbval-lax notebooks

# Two environments, since an extra may need a dependency above the bound that gptmagic has for it.
test-lowest: model
	$(call environment,lowest,3.11,local keyring,$(BOUNDS) core local keyring)
	$(VENV)-lowest/$(PYTEST) $(QUICK_TESTS:%=tests/%)
	$(call environment,lowest-extras,3.11,providers mcp lab sandbox improve,$(BOUNDS) providers mcp lab sandbox improve)
	$(VENV)-lowest-extras/$(PYTEST) $(EXTRAS_TESTS:%=tests/%)

test-hub: model
	$(BIN)/pytest --verbose tests/outside/hub.py

test-servers: model $(SERVERS)/ollama $(SERVERS)/llama.cpp
	PATH="$(abspath $(SERVERS))/ollama/bin:$(abspath $(SERVERS))/llama.cpp/bin:$$PATH" \
		$(BIN)/pytest --verbose tests/outside/servers.py

# Each has a folder of its own, since Ollama crashes if it finds the other's libggml.
$(SERVERS)/%:
	$(CONDA) create --yes --quiet --prefix $(abspath $@) --override-channels --channel conda-forge \
		"$*=*=cpu*"

# This spends money with each provider whose key is set.
test-live: $(READY)
	$(BIN)/pytest -rs tests/outside/live.py

# Windows' own CPython, under Wine. It is slow, so run nothing else meanwhile.
test-windows: model $(WINDOWS)/python
	$(BIN)/mypy --platform win32 --cache-dir $(WINDOWS)/mypy gptmagic/runtime
	$(WINDOWS)/python -m pytest -rs @tests/platforms/portable.txt \
		--deselect tests/sdk/test_partitions.py::test_on_a_cluster
	PYTHONPATH=Z:$(abspath $(WINDOWS))/ipykernel6 $(WINDOWS)/python -m pytest -rs \
		tests/runtime/test_kernel.py tests/tools/functions/test_kernel.py
	GPTMAGIC_YES=1 GPTMAGIC_REPLAY=1 $(WINDOWS)/python -m pytest --nbval-lax notebooks

$(WINDOWS)/python: tests/platforms/wine.sh $(READY)
	PATH="$(abspath $(BIN)):$$PATH" $< $(WINDOWS)

lint: $(READY) node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx tsc
	npx eslint
	node labextension/build.js node_modules/.cache/bundle
	@diff --recursive --brief node_modules/.cache/bundle $(BUNDLE) \
		|| { echo "The bundle is not that of its source. Run: make labextension"; exit 1; }

# The bundle is committed, so that only those who change or lint it need Node.js.
labextension: node_modules
	node labextension/build.js $(BUNDLE)

node_modules: package.json package-lock.json
	npm clean-install --ignore-scripts --no-audit --no-fund
	touch $@

bench: $(READY)
	$(PYTHON) -m venv .venv-bench
	grep -E '^(openai|pydantic)' requirements.lock > .venv-bench/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-bench/bin/python --constraints .venv-bench/pins.txt \
		"pydantic-ai-slim[openai]" pydantic-evals inspect-ai
	$(BIN)/python -m benchmarks.race --pydantic-ai .venv-bench/bin/python
	$(BIN)/python -m benchmarks.comparing .venv-bench/bin/python
	$(BIN)/python -m benchmarks.notebook
	$(BIN)/python -m benchmarks.live_view
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.rows
	$(BIN)/python -m benchmarks.storage
	$(BIN)/python -m benchmarks.forks
	$(BIN)/python -m benchmarks.sandbox
	$(BIN)/python -m benchmarks.rate_limits
	$(BIN)/python -m benchmarks.runaways
	$(BIN)/python -m benchmarks.endurance

bench-model: $(READY)
	$(BIN)/python -m benchmarks.beginner --model "$(MODEL)"
	$(BIN)/python -m benchmarks.model_speed $(if $(AGAINST),--against "$(AGAINST)")
	$(PYTHON) -m venv .venv-bench
	$(BIN)/uv pip install --quiet --python .venv-bench/bin/python dspy==3.5.1 fastembed==0.10.1
	$(BIN)/python -m benchmarks.labelling --peer .venv-bench/bin/python $(if $(WAYS),--ways $(WAYS))

pictures: model
	$(BIN)/python -m docs.pictures

reference: $(READY)
	$(BIN)/python -m docs.reference

fuzz: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python atheris
	for target in script reference stream agentscript; do $(BIN)/python -m fuzz $$target || exit; done

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock pyproject.toml
