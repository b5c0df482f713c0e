-- The other backends whose locks can block ALTER PUBLICATION for `target`. From PostgreSQL 15, that
-- statement locks the publication exclusively until commit.
CREATE OR REPLACE FUNCTION seawall.list_lock_holders(target oid) RETURNS SETOF int
LANGUAGE sql AS $body$
    SELECT pid FROM pg_locks
    WHERE granted AND pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND (relation = target OR classid = 'pg_publication'::regclass)
      AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock')
$body$
