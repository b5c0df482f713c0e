-- Runs `statement`, which may lock `target` and a publication. Returns NULL, or the error message.
--
-- It waits for locks until `deadline`, in intervals far below deadlock_timeout. It stops early if a
-- holder is itself waiting for this transaction, so the deadlock detector aborts neither.
CREATE OR REPLACE FUNCTION seawall.execute_ddl(statement text, target oid, deadline timestamptz) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $body$
BEGIN
    LOOP
        BEGIN
            EXECUTE statement;
            RETURN NULL;
        EXCEPTION
            WHEN lock_not_available THEN
                EXIT WHEN clock_timestamp() > deadline OR EXISTS (
                    WITH RECURSIVE waiters(pid) AS (
                        SELECT pg_backend_pid()
                        UNION
                        SELECT l.pid FROM waiters w, pg_locks l
                        WHERE NOT l.granted AND w.pid = ANY (pg_blocking_pids(l.pid)))
                    TABLE waiters INTERSECT SELECT seawall.list_lock_holders(target));
                PERFORM set_config('lock_timeout', '50ms', true);
            WHEN OTHERS THEN
                RETURN SQLERRM;
        END;
    END LOOP;
    RETURN 'another transaction holds a conflicting lock';
END
$body$
