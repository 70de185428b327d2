# make install     into PREFIX, under DESTDIR if that is given; see docs/install.md
# make uninstall
# make dist        darknet-VERSION.tar.gz, of the last commit
PREFIX = /usr/local
LIBDIR = $(PREFIX)/lib
SHARE = $(PREFIX)/share/darknet
MANUAL = $(PREFIX)/share/man/man1/darknet.1
SHARED_FILES := $(wildcard cfg/*.cfg data/*.data data/*.names)

.PHONY: install uninstall dist

# The cfgs name their data sets as ../data/NAME.data, so both folders keep their places.
install: all
	install -D -m 755 $(BIN)/darknet "$(DESTDIR)$(PREFIX)/bin/darknet"
	install -D -m 644 include/darknet.h "$(DESTDIR)$(PREFIX)/include/darknet.h"
	install -D -m 644 $(BIN)/libdarknet.a "$(DESTDIR)$(LIBDIR)/libdarknet.a"
	install -m 755 $(BIN)/libdarknet.so "$(DESTDIR)$(LIBDIR)/libdarknet.so.$(VERSION)"
	ln -sf libdarknet.so.$(VERSION) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libdarknet.so"
	printf '%s\n' 'Name: darknet' 'Description: Detection, classification and optical flow' \
	    'Version: $(VERSION)' 'Cflags: -I"$(PREFIX)/include"' 'Libs: -L"$(LIBDIR)" -ldarknet' \
	    'Libs.private: $(SHARED_LIBS)' | \
	    install -D -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/darknet.pc"
	page=$$($(BIN)/darknet --manual) && printf '%s\n' "$$page" .SH\ FILES \
	    'The cfgs are in $(SHARE)/cfg.' | install -D -m 644 /dev/stdin "$(DESTDIR)$(MANUAL)"
	install -D -m 644 -t "$(DESTDIR)$(SHARE)/cfg" $(filter cfg/%,$(SHARED_FILES))
	install -D -m 644 -t "$(DESTDIR)$(SHARE)/data" $(filter data/%,$(SHARED_FILES))
	$(refresh_loader)

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)"/{bin/darknet,include/darknet.h} "$(DESTDIR)$(MANUAL)" \
	    "$(DESTDIR)$(LIBDIR)"/{libdarknet.{a,so,so.$(VERSION)},$(SONAME),pkgconfig/darknet.pc} \
	    $(SHARED_FILES:%="$(DESTDIR)$(SHARE)/%")
	$(refresh_loader)
uninstall: private SHELL = bash

# Without this, programs do not find a new library in /usr/local/lib.
refresh_loader = $(if $(DESTDIR),,if [ -w /etc/ld.so.cache ]; then /sbin/ldconfig; fi)

dist:
	git archive --prefix=darknet-$(VERSION)/ -o $(BIN)/darknet-$(VERSION).tar.gz HEAD
