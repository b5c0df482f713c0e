/* The settings of every session that Seawall opens for itself, whatever its login. */
#pragma once

/* Seawall's SQL relies on these settings, so they override the role's defaults: the search path is
 * only pg_catalog, and no encoding is converted. The query returns SQL_SERVER_IDENTITY. */
extern const char internal_session_setup_sql[];
/* Settings that a server's version or platform may lack, so errors are ignored. It ends with a
 * nullptr. */
extern const char *const internal_session_optional_sql[];
