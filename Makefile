PYTHON ?= python3
GAME ?= tictactoe
BIN = .venv/bin

.PHONY: play test lint bench specs reference

play: .venv/installed
	@$(BIN)/wireproto play $(GAME)

test: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -q

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict wireproto servers clients

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

specs: .venv/installed
	for game in tictactoe battleship battleship-duel hangman; do \
	    $(BIN)/wireproto export $$game --format markdown > specs/$$game.md && \
	    $(BIN)/wireproto export $$game --format vectors > specs/$$game.json && \
	    $(BIN)/wireproto export $$game --format wireshark > specs/$$game.lua || exit 1; \
	done

reference: .venv/installed-dev
	$(BIN)/python docs/make_reference.py > docs/reference.md

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ .venv/installed
