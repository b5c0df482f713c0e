#pragma once

/* Identifies a server instance and a database in it. LSNs and OIDs are comparable only within
 * one. */
#define SQL_SERVER_IDENTITY                                                                        \
    "pg_catalog.concat(pg_catalog.extract('epoch', pg_catalog.pg_postmaster_start_time()), '/', "  \
    "pg_catalog.current_database())"
