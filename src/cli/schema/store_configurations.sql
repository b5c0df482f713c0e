-- Stores `configurations` as the body of a function. A table would be included in publications
-- FOR ALL TABLES, and pg_dump would need the privilege to read it.
    IF schema_state = 'writable' AND configurations IS DISTINCT FROM stored_configurations THEN
        statement := 'CREATE OR REPLACE FUNCTION seawall.get_configurations';
        EXECUTE format('%s() RETURNS jsonb LANGUAGE sql IMMUTABLE AS %L', statement,
                       format('SELECT %L::pg_catalog.jsonb', configurations));
        executed := executed || (statement || ' ...');
    END IF;
