# make test            every test; those that need a GPU are skipped if there is none
# make gpu-check       the GPU's tests, in every tier and precision
# make gpu-sanitize    a few cases of each kernel under compute-sanitizer
# make golden DIR=...  a folder of reference cases, in fp32; DEVICE=cpu or DEVICE=gpu chooses
# make tests           only builds build/darknet-tests; SUITES="conv ops" leaves out the others
# make address-check   the CPU's tests under ASan and UBSan
# make thread-check    the thread pool, the loader and the saver under ThreadSanitizer
# make arm-check       the CPU's kernels, cross-compiled for Arm and run under qemu-user
# make install-check   installs the last commit from its tarball and from a clone, and uses it
# make venv            installs the Python packages that some tests use, in build/venv
# make fuzz            a short run of each parser; FUZZ="cfg labels" and FUZZ_SECONDS=600 choose
# ARGS="..." goes to that program: see its --help.
SUITES ?= $(sort $(patsubst tests/test_%.c,%,$(wildcard tests/test_*.c)))
TESTS := $(BUILD)/darknet-tests
TEST_OBJECTS := $(call objects,$(wildcard tests/*/*.c) $(SUITES:%=tests/test_%.c))
RUN_TESTS = $(TESTS) --program $(BIN)/darknet $(ARGS)
SANITIZER := compute-sanitizer --target-processes all --error-exitcode 1

.PHONY: tests venv test install-check address-check thread-check gpu-check gpu-sanitize golden
tests: $(TESTS)

$(TESTS): $(TEST_OBJECTS) $(LIBRARY) $(BUILD)/tests.options
	$(LINK) $(TEST_OBJECTS) $(LIBRARY) $(LIBS) -lcmocka

$(BUILD)/tests.options: FORCE
	@mkdir -p $(@D)
	@echo '$(TEST_OBJECTS)' | cmp -s - $@ || echo '$(TEST_OBJECTS)' > $@

# The tests that need these packages are skipped without them.
export PATH := $(CURDIR)/build/venv/bin:$(PATH)
venv: build/venv/requirements.txt
build/venv/requirements.txt: tests/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --disable-pip-version-check -r $<
	cp $< $@

test: $(TESTS) all
	@$(RUN_TESTS)

install-check: all venv
	@tests/install.sh $(BUILD) $(MAKE) CC="$(CC)" CFLAGS="$(CFLAGS)" NVCC="$(NVCC)"

# $(call sanitized,FOLDER,SANITIZERS) gives the settings of such a build.
sanitized = CUDA=0 BUILD=$(BUILD)/$(1) BIN=$(BUILD)/$(1) \
            CFLAGS="-O1 -g1 -fno-omit-frame-pointer -fsanitize=$(2) -fno-sanitize-recover=all"
ADDRESS := address,undefined

address-check:
	@$(MAKE) $(call sanitized,address,$(ADDRESS)) test

# THREADED='*' runs every test so, which takes many minutes.
THREADED = threads 'dataset/unreadable*' 'sample/a_batch_depends*' 'checkpoint/a_signal*' \
           'commands/an_unreadable*' 'api/*threads*'
THREADED_FILES = $(foreach name,$(subst ',,$(THREADED)),tests/test_$(firstword $(subst /, ,$(name))).c)
thread-check: export TSAN_OPTIONS = halt_on_error=1
thread-check:
	@$(MAKE) $(call sanitized,thread,thread) test ARGS="--quick $(ARGS) $(THREADED)" \
	    SUITES="$(patsubst tests/test_%.c,%,$(sort $(wildcard $(THREADED_FILES))))"

ARM_SOURCES := $(wildcard src/cpu/*.c tests/oracle/*.c tests/arm_*.c tests/support/build_*.c) \
               $(patsubst %,src/base/%.c,arena error host threads) src/graph/op.c \
               tests/support/trial.c tests/support/trial_run.c tests/test_cpu_kernels.c

.PHONY: arm-check
arm-check:
	@$(MAKE) CUDA=0 BUILD=$(BUILD)/arm CC=aarch64-linux-gnu-gcc CFLAGS=-O1 $(BUILD)/arm/kernel-tests
	@qemu-aarch64 -cpu cortex-a72 $(BUILD)/arm/kernel-tests

$(BUILD)/kernel-tests: $(call objects,$(ARM_SOURCES))
	$(LINK) -static $^ -lm

gpu-check: $(TESTS) all
	@$(RUN_TESTS) --device gpu

SANITIZED := conv ops heads suppress sample softpool correlation
gpu-sanitize: $(TESTS)
	$(SANITIZER) --tool memcheck $(RUN_TESTS) --device gpu --quick $(SANITIZED)
	$(SANITIZER) --tool racecheck $(RUN_TESTS) --device gpu --quick $(SANITIZED)

golden: DEVICE = $(if $(CARDS),gpu,cpu)
golden: export DARKNET_GOLDEN = $(DIR)
golden: $(TESTS)
	@$(RUN_TESTS) --no-skips --target $(DEVICE:gpu=gpu-fp32) golden

FUZZ ?= cfg set classes data lists labels coco yaml weights safetensors checkpoint npy flo
FUZZ_LIMIT = $(if $(FUZZ_SECONDS),-max_total_time=$(FUZZ_SECONDS),-runs=1000)
FUZZED := $(filter-out src/net/devices.c,$(wildcard $(patsubst %,src/%/*.c,base cfg graph layers data net))) \
          src/train/checkpoint.c src/train/snapshot.c tests/fuzz.c

.PHONY: fuzz fuzz-targets
fuzz:
	@$(MAKE) $(call sanitized,fuzz,$(ADDRESS) -fsanitize=fuzzer) CC=clang fuzz-targets

$(BUILD)/darknet-fuzz: $(call objects,$(FUZZED))
	$(LINK) $^ $(LIBS)

fuzz-targets: $(FUZZ:%=fuzz-%)

# An input that fails stays in the target's folder, as crash-* or timeout-*.
fuzz-%: $(BUILD)/darknet-fuzz
	@mkdir -p $(BUILD)/$*
	@cd $(BUILD)/$* && FUZZ_TARGET=$* SAMPLES=$(CURDIR)/tests/samples ../darknet-fuzz corpus \
	    -seed=1 -timeout=10 $(FUZZ_LIMIT) 2>log || { tail -n 60 log; exit 1; }
	@echo "$*: $$(tail -n 1 $(BUILD)/$*/log)"
