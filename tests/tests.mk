# make test            every test; those that need a GPU are skipped if there is none
# make gpu-check       the GPU's tests, in every tier and precision
# make gpu-sanitize    a few cases of each kernel under compute-sanitizer
# make golden DIR=...  a folder of reference cases, in fp32; DEVICE=cpu or DEVICE=gpu chooses
# make tests           only builds build/darknet-tests; SUITES="conv ops" leaves out the others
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
