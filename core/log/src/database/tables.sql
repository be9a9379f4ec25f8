DO $$ BEGIN
    IF to_regclass('talon_head') IS NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('talon ' || coalesce(current_schema(), '')));
        -- One row. Whoever locks it may append. `moved` names the directory that has taken the log out, or is bringing it in.
        CREATE TABLE IF NOT EXISTS talon_head (
            one boolean PRIMARY KEY DEFAULT true CHECK (one), seq bigint NOT NULL, mac bytea NOT NULL, moved text);
        CREATE TABLE IF NOT EXISTS talon_records (seq bigint PRIMARY KEY, stored bytea NOT NULL);
        CREATE TABLE IF NOT EXISTS talon_files (
            path text COLLATE "C" PRIMARY KEY, bytes bytea NOT NULL, written timestamptz NOT NULL DEFAULT now());
        CREATE TABLE IF NOT EXISTS talon_nodes (node text PRIMARY KEY, seen timestamptz NOT NULL, calls bigint[] NOT NULL);
        INSERT INTO talon_head VALUES (true, 0, decode(repeat('00', 32), 'hex')) ON CONFLICT DO NOTHING;
    END IF;
END $$;
