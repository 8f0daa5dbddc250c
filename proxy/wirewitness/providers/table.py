"""We know these providers by their hosts. No dialect depends on that: any host may speak any."""

import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit


@dataclass(frozen=True, slots=True)
class KnownProvider:
    name: str
    # A pattern for the API hosts that the provider alone runs. Only these get its key unasked.
    hosts: str | None
    keys: tuple[str, ...] = ()  # The variables that hold its key, in the order its SDK tries them.
    # A pattern for its other hosts: those that take another credential, or that anyone can rent.
    other_hosts: str | None = None
    bearer_keys: tuple[str, ...] = ()  # Those of `keys` that go in `Authorization: Bearer` always.
    agent_keys: tuple[str, ...] = ()  # Further names under which agents look for the key.
    otel_name: str | None = None  # Its `gen_ai.provider.name`, where OpenTelemetry gives it one.


# Not any label: bedrock-runtime.s3-us-west-2.amazonaws.com would be a stranger's bucket.
_REGION = r"[a-z]{2}(-gov)?-(central|(north|south)?(east|west)|north|south)-\d"

PROVIDERS = (
    KnownProvider(
        "OpenAI",
        r"((us|eu|ae|au|in|jp)\.)?api\.openai\.com",
        ("OPENAI_API_KEY",),
        other_hosts=r"(.+\.)?(openai|chatgpt)\.com",
        agent_keys=("CODEX_API_KEY",),
        otel_name="openai",
    ),
    KnownProvider(
        "Azure OpenAI",
        None,
        other_hosts=r".+\.(openai|cognitiveservices)\.azure\.com",
        otel_name="azure.ai.openai",
    ),
    KnownProvider(
        "Azure AI", None, other_hosts=r".+\.ai\.azure\.com", otel_name="azure.ai.inference"
    ),
    KnownProvider(
        "Anthropic",
        r"api\.anthropic\.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        other_hosts=r".+\.anthropic\.com",
        bearer_keys=("ANTHROPIC_AUTH_TOKEN",),
        otel_name="anthropic",
    ),
    KnownProvider(
        "Gemini",
        r"generativelanguage\.googleapis\.com",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        other_hosts=r"cloudcode-pa\.googleapis\.com",
        agent_keys=("GOOGLE_GENERATIVE_AI_API_KEY",),
        otel_name="gcp.gemini",
    ),
    KnownProvider(
        "Vertex AI",
        None,
        other_hosts=r"(.+-)?aiplatform\.(.+\.)?googleapis\.com",
        otel_name="gcp.vertex_ai",
    ),
    KnownProvider(
        "Bedrock",
        rf"bedrock-runtime(-fips)?\.{_REGION}\.amazonaws\.com|bedrock-mantle\.{_REGION}\.api\.aws",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        other_hosts=r"bedrock.*\.(amazonaws\.com|api\.aws)",
        otel_name="aws.bedrock",
    ),
    KnownProvider("Cerebras", r"api\.cerebras\.ai", ("CEREBRAS_API_KEY",)),
    KnownProvider(
        "Cohere",
        r"api\.cohere\.(com|ai)",
        ("CO_API_KEY",),
        agent_keys=("COHERE_API_KEY",),
        otel_name="cohere",
    ),
    KnownProvider(
        "DashScope",
        r"dashscope(-intl|-us)?\.aliyuncs\.com",
        ("DASHSCOPE_API_KEY",),
        other_hosts=r".+\.(dashscope|maas)\.aliyuncs\.com|.+\.qwencloudapi\.com",
    ),
    KnownProvider(
        "DeepSeek",
        r"api\.deepseek\.com",
        ("DEEPSEEK_API_KEY",),
        other_hosts=r".+\.deepseek\.com",
        otel_name="deepseek",
    ),
    KnownProvider("Fireworks", r"api\.fireworks\.ai", ("FIREWORKS_API_KEY",)),
    KnownProvider("GitHub Copilot", None, other_hosts=r"(.+\.)?githubcopilot\.com"),
    KnownProvider("Groq", r"api\.groq\.com", ("GROQ_API_KEY",), otel_name="groq"),
    KnownProvider("Hugging Face", r"router\.huggingface\.co", ("HF_TOKEN",)),
    KnownProvider(
        "MiniMax",
        r"api\.(minimax\.(io|cn|chat)|minimaxi\.com)",
        ("MINIMAX_API_KEY",),
        other_hosts=r".+\.minimaxi?\.(io|cn|com|chat)",
    ),
    KnownProvider(
        "Mistral",
        r"api\.mistral\.ai",
        ("MISTRAL_API_KEY",),
        other_hosts=r".+\.mistral\.ai",
        otel_name="mistral_ai",
    ),
    KnownProvider(
        "Moonshot",
        r"api\.moonshot\.(ai|cn)",
        ("MOONSHOT_API_KEY",),
        other_hosts=r".+\.kimi\.(ai|com)",
    ),
    KnownProvider("Ollama", r"ollama\.com", ("OLLAMA_API_KEY",)),
    KnownProvider(
        "OpenRouter", r"openrouter\.ai", ("OPENROUTER_API_KEY",), other_hosts=r".+\.openrouter\.ai"
    ),
    KnownProvider(
        "Perplexity", r"api\.perplexity\.ai", ("PERPLEXITY_API_KEY",), otel_name="perplexity"
    ),
    KnownProvider("Together", r"api\.together\.(xyz|ai)", ("TOGETHER_API_KEY",)),
    KnownProvider("Vercel", r"ai-gateway\.vercel\.sh", ("AI_GATEWAY_API_KEY",)),
    KnownProvider(
        "xAI", r"api\.x\.ai", ("XAI_API_KEY",), other_hosts=r".+\.x\.ai", otel_name="x_ai"
    ),
    KnownProvider(
        "Xiaomi", r"api\.xiaomimimo\.com", ("MIMO_API_KEY",), other_hosts=r".+\.xiaomimimo\.com"
    ),
    KnownProvider("z.ai", r"api\.z\.ai", ("ZAI_API_KEY",)),
    KnownProvider("Zhipu", r"open\.bigmodel\.cn", ("ZHIPUAI_API_KEY",)),
)

KEY_VARIABLES = frozenset(name for each in PROVIDERS for name in each.keys + each.agent_keys)


@lru_cache(256)
def of_url(url: str) -> KnownProvider | None:
    """Return the provider that a URL's host belongs to. Only `key_variables` grants it a key."""
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        return None
    for provider in PROVIDERS:
        if _matches(provider.hosts, host) or _matches(provider.other_hosts, host):
            return provider
    return None


def key_variables(host: str) -> tuple[str, ...]:
    """Return the variables whose value may go to this host unasked.

    It takes a host, not a URL, so that the caller reads it with the parser that also sends.
    """
    return next((each.keys for each in PROVIDERS if _matches(each.hosts, host)), ())


def _matches(pattern: str | None, host: str) -> bool:
    return pattern is not None and re.fullmatch(pattern, host) is not None
