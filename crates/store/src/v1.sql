CREATE TABLE turns (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    workspace TEXT NOT NULL,
    scope TEXT NOT NULL,
    position INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL,
    user_text TEXT,
    assistant_text TEXT,
    events TEXT NOT NULL
);
CREATE UNIQUE INDEX turns_by_conversation ON turns (scope, conversation, position);
CREATE INDEX turns_by_scope ON turns (scope);

CREATE VIRTUAL TABLE turns_fts USING fts5 (
    user_text, assistant_text, tool_names, tool_args_digest, scope,
    tokenize = 'unicode61 remove_diacritics 2'
);
CREATE TRIGGER turns_indexed AFTER INSERT ON turns BEGIN
    INSERT INTO turns_fts (rowid, user_text, assistant_text, tool_names, tool_args_digest, scope)
    SELECT new.id, new.user_text, new.assistant_text,
           group_concat(json_extract(value, '$.tool'), ' '),
           group_concat(json_extract(value, '$.args_digest'), ' '),
           new.scope
    FROM json_each(new.events);
END;
CREATE TRIGGER turns_unindexed AFTER DELETE ON turns BEGIN
    DELETE FROM turns_fts WHERE rowid = old.id;
END;

CREATE TABLE denials (
    scope TEXT NOT NULL,
    kind TEXT NOT NULL,
    access TEXT NOT NULL,
    target TEXT NOT NULL,
    reason TEXT NOT NULL,
    remedy TEXT,
    count INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL,
    PRIMARY KEY (scope, kind, access, target)
) WITHOUT ROWID;

CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope TEXT NOT NULL UNIQUE,
    commands_digest BLOB NOT NULL,
    passed INTEGER,
    recorded_at INTEGER NOT NULL,
    content BLOB NOT NULL
);
