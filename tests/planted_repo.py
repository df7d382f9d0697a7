"""A small repository with all that must stay at home. Each such file holds a word that nothing else does."""

MARK = "keepathome"
TOKENS = {
    "openai": "sk-" + "proj-" + "Ab1" * 12,
    "in_json": "\\n" + "sk-" + "ant-" + "Ab1" * 12,
    "aws": "AK" + "IA" + "Q7" * 8,
    "github": "gh" + "p_" + "Ab1" * 12,
    "hub": "hf" + "_" + "Abc" * 12,
    "slack": "xox" + "b-" + "12345" * 4,
    "stripe": "sk" + "_live_" + "Ab1" * 8,
    "google": "AI" + "za" + "Ab1" * 12,
    "pem": "-----BEGIN OPENSSH " + "PRIVATE " + "KEY-----",
    "address": "postgres:/" + "/app:" + "Ab1" * 4 + "@db",
    "named": "DB_PASSWORD=" + "Ab1" * 8,
}


def code(word, count=150):
    return "".join(f"def {word}_{n}(x):\n    y = x + {n}\n    return y\n\n\n" for n in range(count))


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def plant(root):
    """Only `shop/` may be read. The others sort before it, so that a row would reach them first."""
    private = code(MARK, 40)
    names = ["local_settings.py", "app/cache/kept.py", "app/draft.py", "id_rsa", "credentials.json"]
    names += ["app/prod.env", "app/server.pem", ".env.local", "node_modules/dep/index.py", "build/lib/app.py"]
    names += ["env/pyvenv.cfg", "env/lib/dep.py", "../outside/notes.py"]
    files = dict.fromkeys(names, private)
    files |= {f"app/{name}.py": f"{private}KEY = '{token}'\n" for name, token in TOKENS.items()}
    files |= {".gitignore": "local_settings.py\n", "app/.gitignore": "cache/\n"}
    files |= {".git/info/exclude": "draft.py\n", "README.md": "A shop. " * 20}
    files |= {"app/logo.png": b"\x89PNG\0\0", "app/latin.py": f"{private}# café".encode("latin-1")}
    write(root, files | {"shop/cart.py": code("cart"), "shop/till.py": code("till")})
    for link, target in {
        "a.py": "../outside/notes.py",
        "b": "../outside",
        "c.py": "local_settings.py",
    }.items():
        (root / link).symlink_to(target)
    return root
