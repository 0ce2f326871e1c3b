CREATE TABLE steps (
    run_id VARCHAR NOT NULL,
    suite VARCHAR NOT NULL,
    case_id VARCHAR NOT NULL,
    trial INTEGER NOT NULL,
    position INTEGER NOT NULL,
    model VARCHAR NOT NULL,
    server VARCHAR NOT NULL,
    served_as VARCHAR,
    cached BOOLEAN NOT NULL,
    unread BOOLEAN NOT NULL,
    received DOUBLE, -- seconds since 1970
    input_tokens BIGINT,
    output_tokens BIGINT,
    cost DOUBLE,
    latency_ms DOUBLE,
    error VARCHAR,
    request_hash VARCHAR NOT NULL,
    instructions_hash VARCHAR NOT NULL,
    response_hash VARCHAR NOT NULL,
    text_id UUID NOT NULL
);

-- What a step said. Most runs repeat the last, so equal texts are kept once.
CREATE TABLE texts (
    text_id UUID NOT NULL,
    request JSON NOT NULL,
    response VARCHAR NOT NULL,
    tool_calls JSON NOT NULL,
    tool_results JSON NOT NULL
);
