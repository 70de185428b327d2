# make test            every test; those that need a GPU are skipped if there is none
# make gpu-check       the GPU's tests, in every tier and precision
# make gpu-sanitize    a few cases of each kernel under compute-sanitizer
# make golden DIR=...  a folder of reference cases, in fp32; DEVICE=cpu or DEVICE=gpu chooses
# make tests           only builds build/darknet-tests; SUITES="conv ops" leaves out the others
# make fuzz            each parser under libFuzzer; FUZZ="cfg labels" and FUZZ_SECONDS=600 choose
# ARGS="..." goes to that program: see its --help.
SUITES ?= $(sort $(patsubst tests/test_%.c,%,$(wildcard tests/test_*.c)))
TESTS := $(BUILD)/darknet-tests
TEST_OBJECTS := $(call objects,$(wildcard tests/*/*.c) $(SUITES:%=tests/test_%.c))
RUN_TESTS = $(TESTS) --program $(BIN)/darknet $(ARGS)
SANITIZER := compute-sanitizer --target-processes all --error-exitcode 1

.PHONY: tests test gpu-check gpu-sanitize golden
tests: $(TESTS)

$(TESTS): $(TEST_OBJECTS) $(LIBRARY) $(BUILD)/tests.options
	$(LINK) $(TEST_OBJECTS) $(LIBRARY) $(LIBS) -lcmocka

$(BUILD)/tests.options: FORCE
	@mkdir -p $(@D)
	@echo '$(TEST_OBJECTS)' | cmp -s - $@ || echo '$(TEST_OBJECTS)' > $@

test: $(TESTS) all
	@$(RUN_TESTS)

gpu-check: $(TESTS) all
	@$(RUN_TESTS) --device gpu

gpu-sanitize: $(TESTS)
	$(SANITIZER) --tool memcheck $(RUN_TESTS) --device gpu --quick conv ops heads suppress
	$(SANITIZER) --tool racecheck $(RUN_TESTS) --device gpu --quick conv ops heads suppress

golden: DEVICE = $(if $(CARDS),gpu,cpu)
golden: export DARKNET_GOLDEN = $(DIR)
golden: $(TESTS)
	@$(RUN_TESTS) --no-skips --target $(DEVICE:gpu=gpu-fp32) golden

FUZZ ?= cfg data lists labels weights safetensors checkpoint npy flo
FUZZ_SECONDS ?= 10
FUZZED := $(filter-out src/net/devices.c,$(wildcard $(patsubst %,src/%/*.c,base cfg graph layers data net))) \
          src/train/checkpoint.c src/train/snapshot.c tests/fuzz.c

.PHONY: fuzz fuzz-targets
fuzz:
	@$(MAKE) CC=clang CUDA=0 BUILD=$(BUILD)/fuzz fuzz-targets \
	    CFLAGS="-O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all"

$(BUILD)/darknet-fuzz: $(call objects,$(FUZZED))
	$(LINK) $^ $(LIBS)

fuzz-targets: $(FUZZ:%=fuzz-%)

# An input that fails stays in the target's folder, as crash-* or timeout-*.
fuzz-%: $(BUILD)/darknet-fuzz
	@mkdir -p $(BUILD)/$*
	@cd $(BUILD)/$* && FUZZ_TARGET=$* SAMPLES=$(CURDIR)/tests/samples ../darknet-fuzz corpus \
	    -seed=1 -timeout=10 -max_total_time=$(FUZZ_SECONDS) 2>log || { tail -n 60 log; exit 1; }
	@echo "$*: $$(tail -n 1 $(BUILD)/$*/log)"
