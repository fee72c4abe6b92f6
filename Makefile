PYTHON ?= python3
BIN := .venv/bin
# Many tests wait for servers, so there are more processes than cores.
TEST_PROCESSES ?= 3
READY := .venv/.ready

.PHONY: install demo test lint bench lock deploy

install: $(READY)

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "herdstream needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q api cli models offline records streams
	$(BIN)/python -c "from herdstream.streams.engine.warm_up import warm_up; warm_up()"
	touch $@

demo: $(READY)
	$(BIN)/herdstream demo

test: lint
	$(BIN)/pytest --numprocesses $(TEST_PROCESSES) --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=typecheck $(BIN)/lint-imports --no-logo

# As: make bench BENCH="process live --out figures.md"
bench: $(READY)
	$(BIN)/python -m benchmarks $(BENCH)

# Needs Docker with Compose.
deploy:
	sh deploy/prepare.sh
	docker compose up --build --detach --wait
	@echo "herdstream: http://127.0.0.1:8000, with the token in deploy/local/admin_token"
	@echo "Grafana:    http://127.0.0.1:3000, as admin with the password in deploy/local/grafana.env"

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate pyproject.toml --output-file requirements.lock
