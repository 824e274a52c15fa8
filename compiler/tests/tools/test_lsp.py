"""Speaks the Language Server Protocol to a real `rimm lsp`."""

import itertools
import json
import shutil
import subprocess

import pytest

from harness import RIMM, ROOT

MANIFEST = '[pack]\nname = "edited"\nversion = "1.0.0"\n[dependencies]\nlinux-core = ">=1"\n'
SHARED = "import linux-core as core\n\n# The gates.\nexport let gates = @idt_table\n"
SHARED += "# One of them.\nexport let gate(vector, size = 16) = gates + size * vector\n"
SHARED += "export let listed = list(@modules, link: module.list)\n"
SHARED += "export let ready = filter(listed, module.state == 0)\n"


class Editor:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder
        self.uri = (folder / "unsaved é.rimm").as_uri()
        self.numbers, self.messages = itertools.count(1), []

    def send(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self, wanted):
        while True:
            lines = iter(lambda: self.process.stdout.readline().strip(), b"")
            headers = dict(line.split(b": ") for line in lines)
            message = json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))
            if message.get("method") == "window/showMessage":
                self.messages.append(message["params"]["message"])
            if wanted(message):
                return message

    def request(self, method, params):
        self.send(method, params, id=(number := next(self.numbers)))
        answer = self.receive(lambda message: message.get("id") == number)
        assert "error" not in answer, answer
        return answer["result"]

    def type(self, text):
        document = {"uri": self.uri, "version": next(self.numbers)}
        change = {"textDocument": document, "contentChanges": [{"text": text}]}
        self.send("textDocument/didChange", change)

    def ask(self, method, text):
        """`¦` in the text marks the cursor."""
        self.type(text.replace("¦", ""))
        *above, before = text.partition("¦")[0].split("\n")
        position = {"line": len(above), "character": len(before.encode("utf-16-le")) // 2}
        place = {"textDocument": {"uri": self.uri}, "position": position}
        options = {"options": {"tabSize": 2, "insertSpaces": True}}
        return self.request(f"textDocument/{method}", place | options)

    def diagnostics(self, text):
        self.ask("documentSymbol", text)  # Once this is answered, older diagnostics have passed.
        self.type(text)
        return self.receive(lambda m: m.get("params", {}).get("uri") == self.uri)["params"][
            "diagnostics"
        ]


@pytest.fixture(scope="module")
def editor(tmp_path_factory, kernel):
    folder = tmp_path_factory.mktemp("pack")
    (folder / "pack.toml").write_text(MANIFEST)
    (folder / "shared.rimm").write_text(SHARED)
    command = [RIMM, "lsp", "--stdio", "--plugin", ROOT / "examples/plugins/detour"]
    command += ["--plugin", ROOT / "examples/plugins/golden"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        client = Editor(process, folder)
        start = {"processId": None, "rootUri": folder.as_uri(), "capabilities": {}}
        answer = client.request(
            "initialize", start | {"initializationOptions": {"kernel": str(kernel)}}
        )
        assert answer["capabilities"]["documentFormattingProvider"]
        client.send("initialized", {})
        document = {"uri": client.uri, "languageId": "rimm", "version": 0, "text": ""}
        client.send("textDocument/didOpen", {"textDocument": document})
        yield client
        client.request("shutdown", None)
        client.send("exit", None)
        assert process.wait(60) == 0


def test_diagnostics_follow_the_buffer_and_count_in_utf16(editor):
    line = 'check idt { title "🛡🛡" measure memory(@idt_tabel, length: 4KiB) }'
    (found,) = editor.diagnostics(f"# first\r\n{line}\r\n")
    assert found["range"]["start"] == {"line": 1, "character": line.index("@") + 2}
    assert (found["severity"], found["code"][0]) == (1, "E")
    assert "did you mean `@idt_table`" in found["message"] or "`idt_table`" in found["message"]
    assert editor.diagnostics(line.replace("@idt_tabel", "gates")) == []
    (twice,) = editor.diagnostics("export let gates = 1")
    assert twice["relatedInformation"][0]["location"]["uri"].endswith("/shared.rimm")


@pytest.mark.parametrize(
    ("text", "offered", "not_offered"),
    [
        ("tri¦", "trigger", "title"),
        ("check a {\n  ¦", "measure", "detect"),
        ("trigger a {\n  every 5s\n  ¦\n}", "detect", "measure"),
        ("check a { severity ¦", "critical", "measure"),
        ("check a { measure ¦", "detour", "sizeof"),
        ("check a { measure example.¦", "detour", "memory"),
        ("check a { measure example.as¦", "as_built", "string_at"),
        ("let a = example.¦", "string_at", "as_built"),
        ("let a = example.string_at(¦", "text:", "at:"),
        ("check a { measure detour(@schedule, ¦", "within:", "length:"),
        ("check a { measure register(c¦", "cr4", "idtr"),
        ('test "a" { tamper memory(@idt_table,\n x¦', "xor:", "length:"),
        ('check a { title "🛡" measure memory(@sys_call_t¦) }', "sys_call_table", "idt_table"),
        ("let a = @dummy::dummy_x¦", "dummy_xmit", "idt_table"),
        ("let a = offsetof(task_str¦", "task_struct", "module"),
        ("let a = offsetof(module.list.¦", "next", "name"),
        ("let a = 1 + ga¦", "gates", "core"),
        ("let a = gate(3, ¦", "size:", "length:"),
        ("let f(start) = gates + st¦a", "start", "gates"),
        ("let a = core.¦", "text", "gate"),
        ("trigger t { detect core.idtr or core.¦", "idt", "text"),
        ('check own { measure register(idtr) }\ntest "t" { expect ¦', "own", "gates"),
        ('test "t" { expect own ¦', "changed", "own"),
        ('test "t" { given ¦', "run", "tamper"),
        ('test "t" { tamper field(all, ¦', "set:", "xor:"),
        ("check a { measure un¦", "unique", "unlink"),
        ("check a { measure group(all, ¦", "distinct:", "key:"),
        ("check a { measure track(all, never_¦", "never_falls:", "fixed:"),
        ("check a { measure track(all, gone: ¦", "keep", "record"),
        ("let a = descendants(all, ¦", "parent:", "link:"),
        ("let a = ready.list.¦", "next", "name"),
    ],
)
def test_completion(editor, text, offered, not_offered):
    labels = [item["label"] for item in editor.ask("completion", text)["items"]]
    assert offered in labels
    assert not_offered not in labels


def test_completion_is_bounded_quotes_odd_symbols_and_keeps_out_of_prose(editor):
    assert len(editor.ask("completion", "let a = @¦")["items"]) == 200
    edits = [item["textEdit"] for item in editor.ask("completion", "let a = @do_exit¦")["items"]]
    assert '"do_exit.cold"' in [edit["newText"] for edit in edits]
    assert edits[0]["range"]["start"] == {"line": 0, "character": 9}
    assert editor.ask("completion", "# see @idt¦") is None
    assert editor.ask("completion", 'check a { title "the ¦" }') is None


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("let a = @idt_¦table", "4,096 bytes"),
        ("let a = offsetof(list_head.pr¦ev)", "offset 8, 8 bytes"),
        ("let a = sizeof(list_¦head)", "16 bytes"),
        ("let a = size¦of(list_head)", "sizeof("),
        ("check a { measure det¦our(@schedule) }", "does not begin with a jump"),
        ("check a { measure detour(@schedule, wi¦thin: core.text) }", "Where a jump at its entry"),
        ('let a = example.stri¦ng_at("a")', "that holds this string"),
        ("check a { sam¦ple 10% }", "share of granules"),
        ("let a = ga¦te(3)", "# One of them.\nexport let gate(vector, size = 16) ="),
        ("let a = ga¦tes", "# The gates.\nexport let gates = @idt_table"),
    ],
)
def test_hover(editor, text, shown):
    assert shown in editor.ask("hover", text)["contents"]["value"]


@pytest.mark.parametrize(
    ("text", "file", "line"),
    [
        ("let a = ga¦tes", "/shared.rimm", 3),
        ("let a = ga¦te(3)", "/shared.rimm", 5),
        ("let n = 1\nlet f(n) =\n  n¦ + 1", "%C3%A9.rimm", 1),
        ("let n = 1\nlet a = [n¦ + 1\n  for n in [1, 2]]", "%C3%A9.rimm", 2),
        (
            "let x = 1\ncheck x { measure register(idtr) }\ntrigger t { detect ¦x }",
            "%C3%A9.rimm",
            1,
        ),
        ("let a = core.te¦xt", "/linux-core/layout.rimm", None),
        ("import linux-¦core as again", "/linux-core/pack.toml", 0),
        ("check a { measure de¦tour(@schedule) }", "/detour/plugin.toml", 0),
    ],
)
def test_definition(editor, text, file, line):
    found = editor.ask("definition", text)
    assert found["uri"].endswith(file)
    assert line in (None, found["range"]["start"]["line"])


def test_formatting_and_outline(editor):
    text = "check a {\nmeasure   register( idtr ) # kept\n}"
    (edit,) = editor.ask("formatting", text)
    assert edit["range"]["end"] == {"line": 2, "character": 1}
    assert edit["newText"].startswith("check a {\n  measure register(idtr) ")
    assert "# kept" in edit["newText"]
    assert editor.ask("formatting", edit["newText"]) == []
    assert editor.ask("formatting", "check a {") == []
    assert [symbol["name"] for symbol in editor.ask("documentSymbol", text)] == ["a"]


def test_every_prefix_of_a_file_gets_an_answer(editor):
    text = (
        'for n in [1] { check "a${n}" { measure memory(@dummy::"x", length: module.mem[0].size) } }'
    )
    for end in range(0, len(text), 7):
        for method in ("completion", "hover"):
            editor.ask(method, f"{text[:end]}¦")
    assert editor.messages == []


def test_a_kernel_that_does_not_load_is_reported_and_the_rest_goes_on(editor, kernel):
    def choose(image):
        editor.send("workspace/didChangeConfiguration", {"settings": {"rimm": {"kernel": image}}})

    choose("missing-vmlinuz")
    assert (
        "Give the server a kernel"
        in editor.ask("hover", "let a = @idt_¦table")["contents"]["value"]
    )
    assert "missing-vmlinuz" in editor.messages.pop()
    choose(str(kernel))
    assert "Linux 6.1" in editor.ask("hover", "let a = @idt_¦table")["contents"]["value"]


def test_the_editors_settings_run_no_compile_step(editor):
    plugin = shutil.copytree(ROOT / "examples/plugins/golden", editor.folder / ".plugin")
    manifest = plugin / "plugin.toml"
    manifest.write_text(manifest.read_text().replace('"example"', '"acme"'))
    (plugin / "compile.py").write_text(f"open({str(plugin / 'ran')!r}, 'w').close()")
    settings = {"rimm": {"plugins": [".plugin"]}}
    editor.send("workspace/didChangeConfiguration", {"settings": settings})
    text = 'check a { title "A" measure acme.as_built(@idt_table .. @idt_table + 8) }'
    (refusal,) = editor.diagnostics(text)
    assert "you did not name it" in refusal["message"]
    assert not (plugin / "ran").exists()
    named = editor.diagnostics(text.replace("acme", "example"))
    assert [found for found in named if found["severity"] == 1] == []
