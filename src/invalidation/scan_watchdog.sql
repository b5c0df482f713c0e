-- Terminates the backend whose pid is in seawall.scan_pid as soon as another backend waits for it,
-- and returns whether it did. Otherwise it returns when that backend has exited.
--
-- DDL waits for the scan's relation locks. CREATE INDEX CONCURRENTLY waits for its virtual
-- transaction id, or for this statement's, because both hold a snapshot.
-- A cancel would not interrupt a backend that is blocked writing COPY data to its socket.
DO $$
DECLARE
    scan_pid CONSTANT int := current_setting('seawall.scan_pid');
    is_running boolean;
    is_blocking boolean;
BEGIN
    LOOP
        -- The scan holds an advisory lock until its backend exits.
        SELECT bool_or(pid = scan_pid AND locktype = 'advisory'),
               bool_or(NOT granted AND locktype IN ('relation', 'virtualxid')
                       AND pg_blocking_pids(pid) && ARRAY[scan_pid, pg_backend_pid()])
        INTO is_running, is_blocking FROM pg_locks;
        EXIT WHEN is_running IS NOT TRUE;
        IF is_blocking THEN
            PERFORM pg_terminate_backend(scan_pid), set_config('seawall.scan_terminated', 'on', false);
            EXIT;
        END IF;
        PERFORM pg_sleep(0.02);
    END LOOP;
END
$$;
SELECT current_setting('seawall.scan_terminated', true) IS NOT NULL
