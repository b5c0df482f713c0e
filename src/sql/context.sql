-- Runs on a client's own connection, under any search path, so every name is qualified.
-- The placeholders are SQL_SERVER_IDENTITY, and NULL or temporary.sql.
-- The second column is the context, in the server's encoding; loads apply its "settings".
-- current_schemas creates the temporary schema if pg_temp comes first in search_path. While that
-- schema does not exist, the entry is therefore blanked for this query's own transaction. The last
-- lookahead of the pattern skips text inside a quoted name.
SELECT pg_catalog.pg_backend_pid(),
    pg_catalog.convert_to(pg_catalog.json_build_object(
        'server', %s,
        'login', session_user,
        'encoding', pg_catalog.getdatabaseencoding(),
        'path', CASE
            WHEN pg_catalog.texticnlike(pg_catalog.current_setting('search_path'), '%%pg_temp%%')
                OR pg_catalog.oidne(pg_catalog.pg_my_temp_schema(), 0)
                OR pg_catalog.set_config('search_path', pg_catalog.regexp_replace(
                    pg_catalog.current_setting('search_path'),
                    '(?<=^|,)[[:space:]]*([Pp][Gg]_[Tt][Ee][Mm][Pp]|"pg_temp")'
                    '(?=[[:space:]]*(,|$))(?=([^"]*"[^"]*")*[^"]*$)',
                    '""', 'g'), true) IS NOT NULL
            THEN pg_catalog.current_schemas(true) END,
        'temporary', %s,
        'isolation', pg_catalog.current_setting('default_transaction_isolation'),
        'messages', pg_catalog.current_setting('client_min_messages'),
        'conforming', pg_catalog.current_setting('standard_conforming_strings'),
        'statement_timeout', pg_catalog.current_setting('statement_timeout'),
        'lock_timeout', pg_catalog.current_setting('lock_timeout'),
        'transaction_timeout', pg_catalog.current_setting('transaction_timeout', true),
        'idle_session_timeout', pg_catalog.current_setting('idle_session_timeout'),
        'settings', pg_catalog.json_build_object(
            'role', current_user,
            'client_encoding', pg_catalog.current_setting('client_encoding'),
            'DateStyle', pg_catalog.current_setting('DateStyle'),
            'IntervalStyle', pg_catalog.current_setting('IntervalStyle'),
            'TimeZone', pg_catalog.current_setting('TimeZone'),
            'timezone_abbreviations', pg_catalog.current_setting('timezone_abbreviations'),
            'extra_float_digits', pg_catalog.current_setting('extra_float_digits'),
            'bytea_output', pg_catalog.current_setting('bytea_output'),
            'lc_monetary', pg_catalog.current_setting('lc_monetary'),
            'lc_numeric', pg_catalog.current_setting('lc_numeric'),
            'lc_time', pg_catalog.current_setting('lc_time'),
            'array_nulls', pg_catalog.current_setting('array_nulls'),
            'transform_null_equals', pg_catalog.current_setting('transform_null_equals'),
            'xmloption', pg_catalog.current_setting('xmloption'),
            'xmlbinary', pg_catalog.current_setting('xmlbinary'),
            'backslash_quote', pg_catalog.current_setting('backslash_quote'),
            'quote_all_identifiers', pg_catalog.current_setting('quote_all_identifiers'),
            'gin_fuzzy_search_limit', pg_catalog.current_setting('gin_fuzzy_search_limit'),
            'restrict_nonsystem_relation_kind',
                pg_catalog.current_setting('restrict_nonsystem_relation_kind', true))
    )::pg_catalog.text, pg_catalog.getdatabaseencoding())
