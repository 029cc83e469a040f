# A thin layer over CMakePresets.json. Each target first installs what it lacks; see docs/building.md.

# Flags for the program that a target runs: the demo, ctest, pytest, replay or the benchmark.
ARGS =
# Flags for CMake's configure step.
CMAKE_ARGS =
# A folder with the four Fashion-MNIST files, in place of the installed or downloaded ones.
DATA =
# Where the demo trains and the benchmark runs: cpu, opencl or cuda, or one of several such as cuda:1.
DEVICE = cpu
# "no" leaves JAX out of the benchmark.
JAX = yes
# "no" leaves torch.compile, ONNX Runtime and the ONNX models out of it.
COMPILERS = yes
# The rows that "make matrix" runs. devices, aarch64, libcxx and windows also have a short form, such as windows-short.
ROWS = oldest devices newest aarch64 libcxx macos windows thread-sanitizer packaging
# The routes that the packaging row takes; all if none.
ROUTES =
# The engines that "make engines" replays the cases on.
ENGINES = pytorch jax tensorflow tflite paddle onnxruntime openvino
# Where "make install" puts the library, its headers and the program.
PREFIX = $(HOME)/.local
JOBS = $(shell getconf _NPROCESSORS_ONLN)

configure = cmake --preset $(1) --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER="$$(command -v ccache)" \
            -DSUBGRAD_BUILD_BENCH=OFF $(CMAKE_ARGS)
build = cmake --build --preset $(1) --parallel $(JOBS)
# Tests run side by side, so their idle threads must sleep, not spin.
run_tests = OMP_WAIT_POLICY=passive ctest --preset $(1) --parallel $(JOBS) --no-tests=error $(ARGS)
fashion_mnist = $(if $(DATA),-DSUBGRAD_FASHION_MNIST="$$(cd "$(DATA)" && pwd)")
fetch_data = $(if $(DATA),,cmake -P scripts/fetch_fashion_mnist.cmake)

.PHONY: help demo test install docs sanitize python engines models program matrix gpu-kit deb lint bench dry-run clean
.NOTPARALLEL:

help:
	@echo 'make demo      train a maxout network on Fashion-MNIST; DEVICE=opencl or cuda chooses where'
	@echo 'make test      build everything and run the tests'
	@echo 'make install   install the library and the program under PREFIX, which is ~/.local by default'
	@echo 'make docs      build the manual as a site in build/docs'
	@echo 'make sanitize  run the tests under AddressSanitizer and UBSan'
	@echo 'make python    test the Python package, and fuzz PyTorch through it'
	@echo 'make engines   install seven other engines outside the tree, and replay the cases on each'
	@echo 'make models    fetch three published models, and hold the examples against timm, Transformers and PEFT'
	@echo 'make matrix    test other systems, compilers, processors and dependencies, the devices at length, and the packages'
	@echo 'make gpu-kit   pack the tests and the benchmark of devices for a machine with a card and nothing else'
	@echo 'make deb       build a Debian package'
	@echo 'make lint      check the code with clang-format, clang-tidy, ruff and mypy'
	@echo 'make bench     time subgrad beside libtorch and JAX, or with DEVICE=cuda beside PyTorch'
	@echo 'make dry-run   count what the benchmark would give an H100, and read its kernels; it needs the CUDA toolkit'
	@echo 'make clean     remove build/'

demo:
	@scripts/setup.sh build $(if $(DATA),,data) $(if $(filter opencl%,$(DEVICE)),opencl)
	@$(fetch_data)
	@$(call configure,release)
	@$(call build,release) --target maxout
	@build/release/examples/maxout --device $(DEVICE) $(if $(DATA),--data "$(DATA)") $(ARGS)

test: preset = release
sanitize: preset = sanitizers
row-newest: preset = newest
row-devices row-devices-short: preset = release
test sanitize row-newest row-devices row-devices-short:
	@scripts/setup.sh build components opencl test $(if $(DATA),,data)
	@$(fetch_data)
	@$(call configure,$(preset)) $(fashion_mnist)
	@$(call build,$(preset))
	@$(call run_tests,$(if $(filter row-devices%,$@),$(@:row-%=%),$(preset)))

install:
	@scripts/setup.sh build
	@$(call configure,release)
	@$(call build,release) --target subgrad_installed
	@cmake --install build/release --prefix "$(PREFIX)" >/dev/null
	@echo 'Installed under $(PREFIX)'

docs:
	@scripts/setup.sh docs python
	@scripts/docs.sh

python: program
	@python=$$(scripts/venv.sh test) && SUBGRAD="$(CURDIR)/build/release/cli/subgrad" "$$python" -m pytest python/tests $(ARGS)

engines: program
	@scripts/engines.sh build/release/cli/subgrad '$(ENGINES)' $(ARGS)

models:
	@scripts/setup.sh build components python
	@$(call configure,release)
	@$(call build,release) --target classify chat finetune model_probe
	@python=$$(scripts/venv.sh models) && "$$python" -m pytest -s tests/models $(ARGS) && \
	  "$$python" bench/image_pipeline.py build/release/tests/examples/model_probe

program:
	@scripts/setup.sh build components python
	@$(call configure,release)
	@$(call build,release) --target subgrad_cli

matrix:
	@failed=; for row in $(ROWS); do \
	  echo "== $$row"; $(MAKE) --no-print-directory row-$$row || failed="$$failed $$row"; \
	done; \
	if [ -n "$$failed" ]; then echo "Failed:$$failed"; exit 1; else echo 'Passed: $(ROWS)'; fi

row-oldest: test

row-newest: newest-packages
newest-packages:
	@scripts/setup.sh clang
	@scripts/packages.sh newest

row-aarch64 row-aarch64-short: row-%:
	@scripts/setup.sh build aarch64
	@scripts/packages.sh aarch64
	@$(call configure,$*)
	@$(call build,$*)
	@$(call run_tests,$*)

row-libcxx: row-libcxx-old row-libcxx-new
row-libcxx-old: llvm = 16
row-libcxx-new row-libcxx-short: llvm = 19
row-libcxx-old row-libcxx-new row-libcxx-short: row-%:
	@scripts/setup.sh build clang-$(llvm) $(if $(filter %-short,$*),,components opencl test data)
	@scripts/packages.sh llvm-$(llvm)
	@$(call configure,$*)
	@$(call build,$*)
	@$(call run_tests,$*)

row-macos: row-%:
	@scripts/setup.sh build python
	@scripts/packages.sh macos
	@$(call configure,$*) -DZIG_PYTHON="$$(scripts/venv.sh macos)" -DCMAKE_CXX_COMPILER_LAUNCHER=
	@$(call build,$*)

row-windows row-windows-short: row-%:
	@scripts/setup.sh build windows $(if $(filter %-short,$*),,opencl data)
	@scripts/packages.sh headers
	@$(call configure,$*)
	@$(call build,$*)
	@scripts/with_wine.sh env $(call run_tests,$*)

row-thread-sanitizer: row-%:
	@scripts/setup.sh build clang
	@$(call configure,$*)
	@$(call build,$*)
	@$(call run_tests,$*)

row-packaging: deb
	@scripts/setup.sh packaging opencl
	@JOBS=$(JOBS) scripts/packaging.sh build/release $(ROUTES)

gpu-kit:
	@scripts/setup.sh build components opencl test bench $(if $(DATA),,data)
	@$(fetch_data)
	@$(call configure,release) $(fashion_mnist) -DSUBGRAD_BUILD_BENCH=ON
	@$(call build,release) --target gpu_kit

deb:
	@scripts/setup.sh build components opencl deb
	@$(call configure,release)
	@$(call build,release) --target subgrad_installed
	@cpack --config build/release/CPackConfig.cmake -B build/release

# clang-tidy needs the flags of each source, and cannot read GCC's precompiled headers.
lint:
	@scripts/setup.sh build components opencl lint python windows
	@$(call configure,release) -B build/lint -DSUBGRAD_UNITY=OFF -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
	@scripts/lint.sh build/lint $(JOBS)

ifeq ($(DEVICE),cpu)
# Without a heap that keeps its pages, libtorch would be timed on page faults.
bench:
	@scripts/setup.sh build components bench $(if $(filter no,$(COMPILERS)),,python)
	@scripts/libtorch.sh install
	@$(if $(filter no,$(COMPILERS)),,"$$(scripts/venv.sh models)" bench/onnx_models.py build/onnx-models)
	@$(if $(filter no,$(JAX)),,scripts/peer.sh jax >/dev/null)
	@$(call configure,release) -DSUBGRAD_BUILD_BENCH=ON -DSUBGRAD_LIBTORCH="$$(scripts/libtorch.sh path)"
	@$(call build,release) --target ops_bench
	@GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=8589934592 \
	  build/release/bench/ops_bench $(if $(filter no,$(JAX)),,--jax "$$(scripts/peer.sh jax)") \
	  $(if $(filter no,$(COMPILERS)),,--torch "$$(scripts/venv.sh models)" --onnx build/onnx-models) --output build/benchmark $(ARGS)
else
bench:
	@scripts/setup.sh build bench $(if $(filter opencl%,$(DEVICE)),opencl)
	@$(if $(filter --alone --profile,$(ARGS)),,scripts/peer.sh torch >/dev/null)
	@$(call configure,release) -DSUBGRAD_BUILD_BENCH=ON
	@$(call build,release) --target device_bench
	@build/release/bench/device_bench --device $(DEVICE) --output build/benchmark \
	  $(if $(filter --alone --profile,$(ARGS)),,--torch "$$(scripts/peer.sh torch)") $(ARGS)
endif

dry-run:
	@scripts/setup.sh build components bench python
	@$(call configure,release) -DSUBGRAD_BUILD_BENCH=ON
	@$(call build,release) --target device_bench
	@build/release/bench/device_bench --dry-run build/dry-run $(ARGS)
	@"$$(scripts/venv.sh cuda)" bench/machine_code.py build/dry-run

clean:
	rm -rf build
