#include "postgres/internal_session.h"

#include "postgres/server_identity.h"

const char internal_session_setup_sql[] =
    "SET search_path = pg_catalog, pg_temp; SET client_encoding = SQL_ASCII;"
    "SET standard_conforming_strings = on; SET client_min_messages = notice;"
    "SET default_transaction_isolation = 'read committed'; SET row_security = off;"
    "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0;"
    "SET constraint_exclusion = off; SELECT " SQL_SERVER_IDENTITY;

const char *const internal_session_optional_sql[] = {
    "SELECT set_config('transaction_timeout', '0', false)"
    " WHERE current_setting('transaction_timeout', true) IS NOT NULL",
    "SET client_connection_check_interval = '1s'",
    nullptr,
};
