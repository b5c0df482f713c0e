/* Logs the prefixes and roles whose cacheability differs between two catalogs. */
#pragma once

#include "catalog/catalog.h"

/* old_catalog is nullptr for the first catalog. */
void catalog_log_changes(const struct catalog *old_catalog, const struct catalog *catalog);
