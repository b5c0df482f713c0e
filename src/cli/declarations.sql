-- The variables of the setup and teardown blocks.
    config jsonb := current_setting('seawall.config');
    prerequisites jsonb;
    setup_log text;
    log_entry text;
    -- The running statement, for error messages, and those that have succeeded.
    statement text := 'a query of the catalog';
    executed text[] := '{}';
    notes text[] := '{}';
    definition text;
    schema_state text;
    -- The schema seawall stores one configuration for each pair of login and publication.
    configuration_key text := format('%I %I', config->>'login', config->>'publication');
    configurations jsonb := '{}';
    stored_configurations jsonb;
