import json
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wirewitness.secrets import by_pattern, credentials, signs
from wirewitness.secrets.known import Secrets
from wirewitness.secrets.masks import MASK

KEY = "sk-proj-Zq81mXw7Lp0aB3cD5eF9"
SECRET_NAMES = """Authorization proxy-authorization X-Api-Key api-key apikey x-goog-api-key Cookie
    Set-Cookie x-amz-security-token X-Amz-Signature X-Amz-Credential AWSAccessKeyId Helicone-Auth
    x-portkey-virtual-key x-auth-token cf-access-client-secret access_token key sig password
    x-litellm-api-key OPENAI_API_KEY --api-key --apiKey""".split()  # noqa: SIM905
PLAIN_NAMES = """content-type x-ratelimit-remaining-tokens anthropic-ratelimit-tokens-limit
    Sec-WebSocket-Key idempotency-key www-authenticate x-amzn-bedrock-input-token-count
    api-version session_id --max-tokens --author monkey anthropic-beta""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", SECRET_NAMES + PLAIN_NAMES)
def test_names(name):
    assert signs.is_secret_header(name) == (name in SECRET_NAMES)


@pytest.mark.parametrize(
    ("name", "value", "masked"),
    [
        ("Authorization", "Bearer abc", f"Bearer {MASK}"),
        ("Authorization", "two words", MASK),
        ("Sec-WebSocket-Protocol", "chat, openai-insecure-api-key.abc", f"chat, {MASK}"),
        ("Sec-WebSocket-Protocol", "bearer, abc", f"bearer, {MASK}"),
        ("Sec-WebSocket-Protocol", "openai-beta.realtime-v1", "openai-beta.realtime-v1"),
        ("Location", "https://h/?a=1&sig=abc", f"https://h/?a=1&sig={MASK}"),
        ("x-portkey-config", '{"api_key": "abc", "n": 1}', f'{{"api_key": "{MASK}", "n": 1}}'),
        ("x-note", f"use {KEY}", f"use {MASK}"),
        ("User-Agent", "pi/1.0 (linux; x64)", "pi/1.0 (linux; x64)"),
    ],
)
def test_headers(name, value, masked):
    assert by_pattern.mask_headers(((name, value),)) == ((name, masked),)


@pytest.mark.parametrize(
    ("url", "masked"),
    [
        ("https://h/m:gen?alt=sse&key=abc#x", f"https://h/m:gen?alt=sse&key={MASK}#x"),
        ("https://h/?api%5Fkey=a%20b&v=1", f"https://h/?api%5Fkey={MASK}&v=1"),
        ("http://me:p@ss@h:1/a@b", "http://masked@h:1/a@b"),
        (f"https://h/{KEY}/v1", f"https://h/{MASK}/v1"),
    ],
)
def test_urls(url, masked):
    assert by_pattern.mask_url(url) == masked


@pytest.mark.parametrize(
    "argv",
    [
        ["agent", "--api-key", "@", "-p", "hi"],
        ["agent", "--token=@"],
        ["env", "ZAI_API_KEY=@", "agent"],
        ["curl", "-H", "Authorization: Bearer @"],
        ["curl", "-H", "x-api-key:@", "https://h/?key=@"],
        ["curl", "--header=x-api-key: @"],
        ["sh", "-c", "KEY='@' agent --key @ --model m"],
        ["codex", "-c", 'model_providers.x.experimental_bearer_token="@"'],
        ["agent", "--settings", '{"env":{"ANTHROPIC_AUTH_TOKEN":"@"}}'],
        ["agent", "--max-tokens", "5", "--no-auth", "-p", "What is 17*23?"],
        ["curl", "-u", "me:@", "-sU", "me:@", "--user=me:@", "-ume:@"],
        ["sh", "-c", "curl --user 'me:@' h && python -u http://h/a"],
        ["env", "OPENAI_API_KEY_2=@", "AUTH_METHOD=oauth2-pkce"],
    ],
    ids=" ".join,
)
def test_commands(argv):
    masked = by_pattern.mask_command([word.replace("@", "abc12345") for word in argv])
    assert list(masked) == [word.replace("@", MASK) for word in argv]


@pytest.mark.parametrize(
    "key",
    [
        KEY,
        "AIza" + "a1_-" * 8 + "abc",
        "AKIA" + "A1" * 8,
        "ghp_" + "aB3" * 12,
        "0123456789abcdef" * 2 + ".AbCdEfGh12345678",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.abc-_1",
        "-----BEGIN PRIVATE KEY-----\nMIIE+/=\n-----END PRIVATE KEY-----",
    ],
)
def test_keys_in_text(key):
    assert by_pattern.mask_text(f"a '{key}', b") == (f"a '{MASK}', b", [key])


@pytest.mark.parametrize(
    "text",
    ["risk-assessment-of-the-whole-task", "Ep8B/AIza" + "b" * 40, "hf_hub_download_to_a_folder"],
)
def test_text_that_holds_no_key(text):
    assert by_pattern.mask_text(text) == (text, [])


@given(st.lists(st.sampled_from(["?key=", "://", "@", "a", "&", " ", KEY, "--token", ":"])))
def test_masking_twice_is_masking_once(parts):
    once = by_pattern.mask_url("".join(parts))
    assert by_pattern.mask_url(once) == once


VALUE = "Zq001x7Lm93PwRt5vB8nC2dF"
SECRET_VARIABLES = """AWS_BEARER_TOKEN_BEDROCK OPENAI_API_KEY_2 OPENAI_API_KEY2 SECRET_KEY_BASE
    MYSQL_PWD PGPASSWORD npm_config__authToken GITHUB_TOKEN_WORK GEMINI_API_KEYS DB_PASS_PROD
    SSH_PASSPHRASE AWS_ACCESS_KEY_ID apiKeyProd SSHPASS OPENAIKEY STRIPE_SK DB_PW API_CREDS
    BW_SESSION""".split()  # noqa: SIM905
PLAIN_VARIABLES = """PWD SSH_AUTH_SOCK AZURE_KEY_VAULT_NAME API_KEY_FILE AUTH_METHOD MAX_TOKENS
    GIT_AUTHOR_NAME STRIPE_PUBLIC_KEY KEYBOARD TERM_SESSION_ID DISK""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", SECRET_VARIABLES + PLAIN_VARIABLES)
def test_names_of_variables(name):
    assert bool(credentials.in_environment({name: VALUE})) == (name in SECRET_VARIABLES)


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ("+Jal1rXUtnFEMI/K7MDENG", True),
        ("/Jal2rXUtnFEMI/K7MDENG", True),
        ("$3cr3tP4ssw0rd77", True),
        ('p"a\\ss wörd 1', True),
        ("wJalrXUtnFEMIKMDENG", True),
        ("hunter22", True),
        ("/home/me/.ssh/id_ed25519", False),
        ("C:\\Users\\me\\key1.pem", False),
        ("not-needed-here", False),
        ("1234567890123", False),
    ],
)
def test_values_of_variables(value, secret):
    assert credentials.in_environment({"A_KEY": value}) == ({value} if secret else set())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "postgres://me:@@h/db"),
        ("SLACK_WEBHOOK_URL", "https://hooks.example.test/services/T01/B02/@"),
        ("JAVA_OPTS", "-Xmx1g -Ddb.password=@"),
        ("AGENT_CONFIG", '{"provider": {"team": "blue-team-12", "apiKey": "@"}}'),
        ("STORAGE", "Protocol=https;AccountName=a;AccountKey=@;Suffix=b"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: blue-team-12\nAuthorization: Bearer @"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "team=blue-team-12,api-key=@"),
        ("GOOGLE_CREDENTIALS", '{"project": "blue-team-12", "client_secret": "@"}'),
        ("PRIVATE_KEY", "-----BEGIN PRIVATE KEY-----\n@\n-----END PRIVATE KEY-----"),
    ],
)
def test_a_secret_inside_a_variable(name, value):
    assert credentials.in_environment({name: value.replace("@", VALUE, 1)}) == {VALUE}


@pytest.mark.parametrize(
    "fields",
    [
        {"data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": VALUE}}}]},
        {"authentication": {"connection_string": f"mongodb://u:{VALUE}@h"}},
        {"providerOptions": {"byok": [{"apiKey": VALUE}]}},
        {"aws_secret_access_key": VALUE},
        {"extra_headers": {"Authorization": f"Bearer {VALUE}", "X-Team": "blue-team-12"}},
        {"api_base": f"https://h/v1?code={VALUE}"},
        {"vertex_credentials": VALUE},
        {"api_key_2": VALUE},
        {"jwt": VALUE},
        {"server_url": f"https://h/mcp/s/{VALUE}/mcp"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_fields_of_a_request(fields):
    harmless = {
        "messages": [{"input": {"key": "a-setting-12"}, "signature": "c2lnbmF0dXJl1"}],
        "tools": [{"parameters": {"properties": {"a": {"default": {"token": "a-default-12"}}}}}],
        "prompt_cache_key": "conversation-12",
    }
    body = json.dumps(harmless | fields).encode()
    assert credentials.in_body(body) == {VALUE}
    assert VALUE in credentials.in_body(body[5:])


@pytest.mark.parametrize(
    "fields",
    [
        {"api_keys": [VALUE]},
        {"credentials": {"value": VALUE, "project_id": VALUE[::-1], "team": "blue-team-12"}},
        {"extra_headers": [["Authorization", f"Bearer {VALUE}"], ["X-Trace", VALUE[::-1]]]},
        {"headers": [{"name": "x-api-key", "value": VALUE}]},
        {"tools": [{"headers": {"X-Key-Prod": VALUE}}]},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_groups_of_credentials_in_a_request(fields):
    body = json.dumps({"messages": [{"input": {"keys": [VALUE[::-1]]}}]} | fields).encode()
    assert Secrets().mask_request(body) == body.replace(VALUE.encode(), MASK.encode())


@pytest.mark.parametrize(
    "header",
    [
        ("Authorization", "Basic " + b64encode(f"me:{VALUE}".encode()).decode()),
        ("X-Api-Key-2", VALUE),
        ("X-Gateway-Config", json.dumps({"api_key": VALUE})),
    ],
)
def test_a_credential_inside_a_header(header):
    assert VALUE in credentials.in_head("https://h/", (header,))
    assert MASK in by_pattern.mask_headers((header,))[0][1]


@pytest.mark.parametrize("words", ["mysql -p@", "a --api-key-2 @", "a --proxy me:@@h:80"])
def test_a_random_value_in_a_command(words):
    masked = by_pattern.mask_command(words.replace("@", VALUE, 1).split())
    assert " ".join(masked) == words.replace("@", MASK, 1)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (f"https://h/services/T01/B02/{VALUE}?a=1", f"https://h/services/T01/B02/{MASK}"),
        (f"https://h/bot12345:{VALUE}/send", f"https://h/{MASK}/send"),
        (
            "https://h/v1/models/a-model-2025-01-01/run",
            "https://h/v1/models/a-model-2025-01-01/run",
        ),
    ],
)
def test_a_key_in_the_path_of_a_foreign_url(url, shown):
    assert by_pattern.mask_foreign_url(url) == shown


@pytest.mark.parametrize(
    "line",
    [
        "DB_PASSWORD=@",
        'export SECRET_KEY_BASE="@"',
        "password: @",
        '{"client_secret": "@"}',
        "pg://me:@@h",
    ],
)
def test_a_secret_that_a_text_names(line):
    text = f"$ cat file\n{line.replace('@', VALUE, 1)}\nPORT=8080"
    assert credentials.in_text(text) == credentials.in_text(json.dumps(text)) == [VALUE]


@pytest.mark.parametrize(
    "line",
    [
        "key = sha256sum",
        "if state == 'AUTH': test_seq1 = None",
        "password = args.password2",
        "API_KEY=${KEY_12345}",
        "TOKEN = load(file1)",
        "pg://me:${PASSWORD_1}@h",
    ],
)
def test_code_that_only_speaks_of_secrets(line):
    assert credentials.in_text(line) == []


@pytest.mark.parametrize("name", ["DB_PASSWORD=", "password: ", "--api-key=", "'secret' : '"])
def test_a_named_secret_keeps_its_colons_and_equals_signs(name):
    assert credentials.in_text(f"{name}a1:b2=c3:d4==") == ["a1:b2=c3:d4=="]


@pytest.mark.parametrize("spelling", ["PASSWORD%3D", "PASSWORD\\u003d", "PASSWORD=\x1b[31m"])
def test_each_kind_of_escape_is_read_though_the_text_has_no_other(spelling):
    assert credentials.in_text(spelling + VALUE) == [VALUE]


def test_the_cookies_that_sign_a_user_in_are_credentials():
    cookies = 'theme=solarized-dark; sessionKey=q81mXw7Lp0aB3cD5; connect.sid="Zr4tY6uI8oP0aS2d"'
    found = credentials.in_head("", (("Cookie", cookies),))
    assert found == {"q81mXw7Lp0aB3cD5", "Zr4tY6uI8oP0aS2d"}
