# make install, make uninstall and make deb.
PREFIX     ?= /usr/local
SYSCONFDIR ?= /etc
BINARY     ?= $(BUILD)/seawall
MAINTAINER ?= Seawall developers

VERSION := $(shell sed -n 's/.*SEAWALL_VERSION "\(.*\)"/\1/p' include/base/version.h)
INSTALL_ROOT = $(DESTDIR)$(PREFIX)
STAGING_DIR  = $(abspath $(BUILD)/deb)
PACKAGE_ROOT = $(STAGING_DIR)/debian/seawall

.PHONY: install uninstall deb

# The manual's title becomes the NAME section, and its two kinds of table become lists.
$(BUILD)/seawall.conf.5: docs/configuration.md conf/manual.sed include/base/version.h
	@mkdir -p $(@D)
	sed -E -f conf/manual.sed $< | lowdown -s -Tman --out-no-smarty -o $@ \
		-M title=SEAWALL.CONF -M section=5 -M source='Seawall $(VERSION)'

install: $(BINARY) $(BUILD)/seawall.conf.5
	install -D $(BINARY) "$(INSTALL_ROOT)/bin/seawall"
	install -D -m 644 -t "$(INSTALL_ROOT)/share/man/man1" conf/seawall.1
	install -D -m 644 -t "$(INSTALL_ROOT)/share/man/man5" $(BUILD)/seawall.conf.5
	install -D -m 644 -t "$(INSTALL_ROOT)/share/doc/seawall" CHANGELOG.md $(wildcard docs/*.md docs/*.png)
	install -D -m 644 -t "$(INSTALL_ROOT)/share/doc/seawall/examples" \
		$(wildcard conf/*.conf conf/*.yml)
	install -D -m 644 LICENSE "$(INSTALL_ROOT)/share/doc/seawall/copyright"
	install -D -m 644 conf/seawall.sysusers "$(INSTALL_ROOT)/lib/sysusers.d/seawall.conf"
	sed -e 's|/usr/bin/|$(PREFIX)/bin/|' -e 's|/etc/seawall|$(SYSCONFDIR)/seawall|' \
		conf/seawall.service > $(BUILD)/seawall.service
	install -D -m 644 -t "$(INSTALL_ROOT)/lib/systemd/system" $(BUILD)/seawall.service
	mkdir -p "$(DESTDIR)$(SYSCONFDIR)/seawall"

# The configuration and the state directory are not removed.
uninstall:
	$(RM) "$(INSTALL_ROOT)/bin/seawall" "$(INSTALL_ROOT)/share/man/man1/seawall.1" \
		"$(INSTALL_ROOT)/share/man/man5/seawall.conf.5" "$(INSTALL_ROOT)/lib/sysusers.d/seawall.conf" \
		"$(INSTALL_ROOT)/lib/systemd/system/seawall.service"
	$(RM) -r "$(INSTALL_ROOT)/share/doc/seawall"

deb:
	@tests/install-packages package
	$(RM) -r $(STAGING_DIR)
	@umask 022 && $(MAKE) $(COMPILE) --silent install \
		DESTDIR=$(PACKAGE_ROOT) PREFIX=/usr SYSCONFDIR=/etc
	strip $(PACKAGE_ROOT)/usr/bin/seawall
	gzip -9n $(PACKAGE_ROOT)/usr/share/man/man?/*
	install -D -t $(PACKAGE_ROOT)/DEBIAN conf/debian/postinst conf/debian/prerm conf/debian/postrm
	sed 's|@MAINTAINER@|$(MAINTAINER)|' conf/debian/control > $(STAGING_DIR)/debian/control
	printf 'seawall (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n' \
		$(VERSION) 'Seawall <>' "$$(date -R)" > $(STAGING_DIR)/debian/changelog
	cd $(STAGING_DIR) && dpkg-shlibdeps $(PACKAGE_ROOT)/usr/bin/seawall \
		&& dpkg-gencontrol -P$(PACKAGE_ROOT)
	dpkg-deb --root-owner-group --build $(PACKAGE_ROOT) $(BUILD)
