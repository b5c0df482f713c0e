-- Runs DDL that only caching depends on, and returns whether it succeeded. A failure is a warning.
CREATE OR REPLACE FUNCTION seawall.try_ddl(statement text, target oid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    error_message text := seawall.execute_ddl(statement, target, clock_timestamp() + interval '1 second');
BEGIN
    IF error_message IS NOT NULL THEN
        RAISE WARNING 'seawall: could not run %: %', statement, error_message USING HINT = 'Run seawall setup.';
    END IF;
    RETURN error_message IS NULL;
END
$body$
