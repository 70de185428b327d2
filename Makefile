# make                 the program and the library, with CUDA if nvcc is found
# make CUDA=0          for the CPU alone
# make ARCH="86 89"    for these cards, not for the ones in this machine
# make install         see scripts/install.mk
# make docs            brings docs/cfg.md up to date with the key tables
.DEFAULT_GOAL := all
MAKEFLAGS += --no-builtin-rules $(if $(MAKELEVEL:0=),,-j$(shell nproc))

NVCC  ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
NVCC_MAJOR := $(if $(NVCC),$(shell $(NVCC) --version | sed -n 's/.*release \([0-9]*\).*/\1/p'))
# These are set on the command line only: environments use the same names for other things.
CUDA  = $(if $(filter-out 8 9 10 11,$(NVCC_MAJOR)),1,0)
BUILD = build
BIN   = .

ifeq ($(CUDA) $(origin CUDA) $(if $(NVCC),found),0 file found)
$(warning $(NVCC) is older than CUDA 12, so this builds for the CPU alone. NVCC=PATH names another)
endif

CFLAGS ?= -O3 -g
C_OPTIONS := -std=c11 -D_GNU_SOURCE -Isrc -Iinclude -pthread -fPIC -fvisibility=hidden \
             -fno-math-errno -fno-trapping-math -ffp-contract=fast \
             -Wall -Wextra -Wshadow -Wvla $(CFLAGS)
LIBS := -l:libjansson.a -l:libexif.a -l:libyaml.a -l:libz.a -lm -ldl -pthread

VERSION := $(shell sed -n 's/.*define DARKNET_VERSION "\(.*\)"/\1/p' include/darknet.h)
SONAME := libdarknet.so.$(firstword $(subst ., ,$(VERSION)))
OBJCOPY ?= objcopy

ONNX_PROTO = /usr/include/onnx/onnx.proto
GENERATED := $(BUILD)/generated

PROGRAM_SOURCES := $(wildcard src/cli/*.c src/export/*.c) $(GENERATED)/onnx.pb-c.c
LIBRARY_SOURCES := $(filter-out $(PROGRAM_SOURCES) src/cuda/%,$(wildcard src/*/*.c))

ifeq ($(CUDA),1)
ifeq ($(NVCC),)
$(error CUDA=1 needs nvcc: put it on the PATH, or give NVCC=PATH)
endif
KNOWN := $(shell $(NVCC) --list-gpu-code | sed 's/sm_//' | awk '$$1 >= 75' | sort -un)
CARDS := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | \
                 grep -E '^[0-9]+\.[0-9]$$' | tr -d . | awk '$$1 >= 75' | sort -un)
# A card that is newer than nvcc runs the PTX.
ARCH = $(or $(filter $(KNOWN),$(CARDS)),80 90)
# Hopper's own instructions need the 90a target. PTX for the oldest card lets newer ones run too.
TARGETS := $(patsubst 90,90a,$(patsubst sm_%,%,$(ARCH)))
ifneq ($(if $(TARGETS),$(filter-out $(KNOWN),$(TARGETS:a=)),empty),)
$(error ARCH="$(ARCH)" is not supported: list some of $(KNOWN), with spaces between them)
endif
OLDEST := $(firstword $(shell printf '%s\n' $(TARGETS:a=) | sort -n))
GENCODE := $(foreach t,$(TARGETS),-gencode=arch=compute_$(t),code=sm_$(t))
ifneq ($(PTX),0)
GENCODE += -gencode=arch=compute_$(OLDEST),code=compute_$(OLDEST)
endif
NVCCFLAGS ?= -O3
CUDA_OPTIONS := -std=c++17 -Isrc $(GENCODE) $(if $(filter 90a,$(TARGETS)),-DBUILT_FOR_SM90A) \
                -Xcompiler -fPIC,-fvisibility=hidden,-Wall $(NVCCFLAGS)
PROGRAM_SOURCES += $(wildcard src/cli/*.cu)
LIBRARY_SOURCES += $(wildcard src/cuda/*.cu src/cuda/*/*.cu)
# NVIDIA's packages have lib64 and conda's lib. Debian's use the linker's own folders.
LIBS += $(addprefix -L$(dir $(realpath $(NVCC)))../,lib64 lib) -lcudart_static -lstdc++ -lrt
else
LIBRARY_SOURCES += src/cuda/absent.c
endif

objects = $(patsubst %,$(BUILD)/%.o,$(1))
LIBRARY_OBJECTS := $(call objects,$(LIBRARY_SOURCES))
LIBRARY := $(BUILD)/internal.a
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -o $@

.PHONY: all docs clean FORCE
all: $(BIN)/darknet $(BIN)/libdarknet.a $(BIN)/libdarknet.so

$(BIN)/darknet: $(call objects,$(PROGRAM_SOURCES)) $(LIBRARY) $(BUILD)/link.options
	@mkdir -p $(@D)
	$(LINK) $(filter-out %.options,$^) -l:libprotobuf-c.a $(LIBS)

$(LIBRARY): $(LIBRARY_OBJECTS) $(BUILD)/link.options
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $(LIBRARY_OBJECTS)

# A static library hides nothing, so what the shared one hides gets a name that no program has.
$(BIN)/libdarknet.a: $(LIBRARY)
	@mkdir -p $(@D)
	readelf -sW $< | awk '$$1 ~ /^[0-9]+:/ && $$5 != "LOCAL" && $$7 != "UND" && ($$6 == "HIDDEN" || $$8 ~ /^_Z/) \
	    { print $$8, "darknet__" $$8 }' | sort -u > $(BUILD)/hidden.txt
	$(OBJCOPY) --redefine-syms=$(BUILD)/hidden.txt $< $@

# Distributions build their static libraries for programs only, so the shared library links to
# the shared ones.
SHARED_LIBS = $(patsubst -l:lib%.a,-l%,$(LIBS))
$(BIN)/libdarknet.so: $(LIBRARY_OBJECTS) $(BUILD)/link.options
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--version-script=src/api/hidden.map -Wl,-soname,$(SONAME),-Bsymbolic-functions $(LIBRARY_OBJECTS) $(SHARED_LIBS)
	ln -sf $(@F) $(@D)/$(SONAME)

$(BUILD)/%.c.o: %.c $(BUILD)/c.options
	@mkdir -p $(@D)
	$(CC) $(C_OPTIONS) -MMD -MP -c $< -o $@

$(GENERATED)/onnx.pb-c.c: $(ONNX_PROTO)
	@mkdir -p $(@D)
	protoc-c -I$(<D) --c_out=$(@D) $(<F)

$(BUILD)/src/export/onnx.c.o: $(GENERATED)/onnx.pb-c.c
$(BUILD)/src/export/onnx.c.o: private C_OPTIONS += -isystem $(GENERATED)

# darknet init carries these files.
$(BUILD)/src/cli/recipe.c.o: cfg/classifier.cfg cfg/detector-mid.cfg cfg/detector-tiny.cfg

# stb's JPEG writer shifts bits out of a signed int.
$(BUILD)/src/data/image_write.c.o: private C_OPTIONS += -fwrapv

$(BUILD)/%.cu.o: %.cu $(BUILD)/cuda.options
	@mkdir -p $(@D)
	$(NVCC) $(CUDA_OPTIONS) -MMD -MP -c $< -o $@

# Each file changes only when its options do, so that `make ARCH=...` rebuilds what it must.
$(BUILD)/c.options: OPTIONS = $(CC) $(C_OPTIONS)
$(BUILD)/cuda.options: OPTIONS = $(NVCC) $(CUDA_OPTIONS)
$(BUILD)/link.options: OPTIONS = $(LIBRARY_OBJECTS) $(LIBS)
$(BUILD)/c.options $(BUILD)/cuda.options $(BUILD)/link.options: FORCE
	@mkdir -p $(@D)
	@echo '$(OPTIONS)' | cmp -s - $@ || echo '$(OPTIONS)' > $@

# The page is written by hand down to its list of keys.
docs: $(BIN)/darknet
	{ sed '/^## Keys$$/,$$d' docs/cfg.md && $(BIN)/darknet keys; } > $(BUILD)/cfg.md
	mv $(BUILD)/cfg.md docs/cfg.md

# So that `make clean all` does one after the other.
ifneq ($(filter clean,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

clean:
	rm -rf $(BUILD) $(BIN)/darknet $(BIN)/libdarknet.a $(BIN)/libdarknet.so $(BIN)/$(SONAME)

include scripts/install.mk
-include tests/tests.mk
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
