VENV := .venv/bin/python

.PHONY: build library test test-torch venv tools lint check-race check-generated check-cross
.PHONY: check-release record-release gpu-tests bench-aare clean
.PHONY: always tutorials
.DEFAULT_GOAL := build

# The commit, for --version and __version__. A source archive has no .git, and brings the file.
COMMIT_FILE := python/photonflow/commit.txt
$(COMMIT_FILE): always
	@if [ -e .git ]; then \
		git describe --always --abbrev=12 --dirty=.dirty --exclude='*' | sed 's/^/g/' >$@; \
	else touch $@; fi

# build/photonflow
build: $(COMMIT_FILE)
	CGO_ENABLED=0 go build -trimpath -o build/photonflow \
		-ldflags="-X github.com/photonflow/photonflow/internal/cli.commit=$$(cat $(COMMIT_FILE))" \
		./cmd/photonflow

# The Python package's library, in python/photonflow/. It alone needs a C compiler.
library: $(COMMIT_FILE)
	CGO_ENABLED=1 go build -trimpath -buildmode=c-shared -o python/photonflow/libphotonflow.so ./internal/capi/lib

# The Go tests, then those of the command and the Python package. Tests that need a GPU are skipped without one.
test: build library venv
	PHOTONFLOW_REQUIRE_HDF5=1 go test ./...
	PHOTONFLOW="$(CURDIR)/build/photonflow" $(VENV) -m pytest

# The tests of PyTorch's tensors on the host, in a Python of their own.
test-torch: build library
	@scripts/tools.sh torch
	PHOTONFLOW="$(CURDIR)/build/photonflow" PHOTONFLOW_REQUIRE_TORCH=1 \
		.tools/torch/bin/python -m pytest tests/test_py_torch.py

venv:
	@scripts/venv.sh

# golangci-lint and nvcc, in .tools/
tools:
	@scripts/tools.sh

lint: tools venv
	.tools/lint/bin/golangci-lint run --allow-parallel-runners ./...
	$(VENV) -m ruff check .
	$(VENV) -m ruff format --check .
	@sources=$$(git ls-files --cached --others --exclude-standard '*.py' | grep -Ev '(^|/)(tests|testdata)/'); \
	if [ -n "$$sources" ]; then $(VENV) -m mypy $$sources; else echo "mypy: no Python source outside the tests"; fi

check-race:
	go test -race -timeout 30m ./...

check-generated: tools
	scripts/check-generated.sh

check-cross:
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build ./...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go vet ./...
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go vet ./...

# The part of `make test` that holds this checkout to the last release.
check-release: build library venv
	PHOTONFLOW="$(CURDIR)/build/photonflow" $(VENV) -m pytest tests/release

# At a release, `make record-release COMMIT=...` records what later commits are held to.
record-release: venv
	scripts/record-release.sh $(COMMIT)

# build/gpu/, which runs on a GPU host without Go: copy it there and start its run.sh.
gpu-tests:
	scripts/gpu-tests.sh build/gpu

# The tutorials' notebooks, printed outputs and pictures, from their pages.
tutorials: build library venv
	PYTHONPATH="$(CURDIR)/python" $(VENV) scripts/tutorials.py

# The CPU paths beside aare, in one run.
bench-aare: build library venv
	PYTHONPATH=python $(VENV) benchmarks/against_aare.py
	PYTHONPATH=python $(VENV) benchmarks/whole_job.py
	PYTHONPATH=python $(VENV) benchmarks/conversion.py

clean:
	rm -rf build python/photonflow/libphotonflow.*
