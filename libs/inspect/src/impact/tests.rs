use crate::Context;
use crate::fixtures::{inspected, inspected_in, told};

/// For each language: a file that defines `Area` with one parameter, the same with two, and a caller.
const PROJECTS: [[&str; 5]; 6] = [
    [
        "shapes.py",
        "def Area(w):\n    pass\n",
        "(w, h)",
        "app.py",
        "from shapes import Area\nArea(1)\n",
    ],
    [
        "src/shapes.rs",
        "pub fn Area(w: u8) {}\n",
        "(w: u8, h: u8)",
        "src/app.rs",
        "fn f() {\n    crate::shapes::Area(1);\n}\n",
    ],
    [
        "shapes.js",
        "function Area(w) {}\nmodule.exports = { Area };\n",
        "(w, h)",
        "app.js",
        "const { Area } = require('./shapes');\nArea(1);\n",
    ],
    [
        "shapes.ts",
        "export const Area = (w: number) => w;\n",
        "(w: number, h: number)",
        "app.tsx",
        "import { Area } from './shapes';\nArea(1);\n",
    ],
    [
        "shapes/a.go",
        "package shapes\nfunc Area(w int) {}\n",
        "(w, h int)",
        "app.go",
        "package app\nvar a = shapes.Area(1)\n",
    ],
    [
        "Shapes.java",
        "class Shapes {\n  static int Area(int w) {}\n}\n",
        "(int w, int h)",
        "App.java",
        "class App {\n  int a = Shapes.Area(1);\n}\n",
    ],
];

#[test]
fn a_caller_that_is_left_behind_is_a_break_in_every_language() {
    for [path, before, wider, caller, calls] in PROJECTS {
        let widened = pattern!(r"\(w.*?\)|\(int w\)").replace(before, wider);
        let found = told(inspected(&[(path, before, &widened), (caller, calls, calls)]));
        assert!(
            found.len() == 1
                && found[0].starts_with("Disqualifies: changes the parameters of")
                && found[0].ends_with(&format!("{caller}:2 still uses")),
            "{path}: {found:?}"
        );
        let renamed = before.replace("Area", "Size");
        let inspection = inspected(&[(path, before, &renamed), (caller, calls, calls)]);
        assert_eq!((inspection.new_symbols, inspection.languages.len()), (1, 1), "{path}");
        assert!(
            told(inspection).iter().any(|line| line.starts_with("Disqualifies: removes")),
            "{path}"
        );

        for (after, updated) in
            [(&*widened, calls.replace("(1)", "(1, 2)")), (&renamed, calls.replace("Area", "Size"))]
        {
            assert_eq!(
                told(inspected(&[(path, before, after), (caller, calls, &updated)])),
                [""; 0],
                "{path}"
            );
        }
    }
}

#[test]
fn what_leaves_callers_working_is_none() {
    let (before, calls) = (
        "def area(w, h=1):\n    pass\ndef _own():\n    pass\n",
        "from shapes import area\narea(1, h=2)\n",
    );
    let moved = ("geometry.py", "", "def area(w, h=1):\n    pass\n");
    for files in [
        vec![("shapes.py", before, "def area(w, h=1, d=1):\n    pass\n"), ("app.py", calls, calls)],
        vec![
            ("shapes.py", before, "def area(*args, **kwargs):\n    pass\n"),
            ("app.py", calls, calls),
        ],
        vec![("shapes.py", before, "from geometry import area\n"), moved, ("app.py", calls, calls)],
        vec![
            ("shapes.py", before, "x = 1\n"),
            moved,
            ("app.py", calls, "from geometry import area\narea(1, h=2)\n"),
        ],
        vec![
            ("shapes.py", before, "x = 1\n"),
            (
                "app.py",
                "import shapes\n# area\nroom.area('area')\n",
                "import shapes\n# area\nroom.area('area')\n",
            ),
        ],
    ] {
        assert_eq!(told(inspected(&files)), [""; 0], "{files:?}");
    }
    for after in ["def area(w, height=1):\n    pass\n", "def area(w, h=1, *, unit):\n    pass\n"] {
        assert_eq!(
            told(inspected(&[("shapes.py", before, after), ("app.py", calls, calls)])).len(),
            1,
            "{after}"
        );
    }
}

#[test]
fn a_reason_turns_a_break_into_a_note_and_other_languages_are_not_inspected() {
    let [path, before, _, caller, calls] = PROJECTS[0];
    let files = [(path, before, "x = 1\n"), (caller, calls, calls), ("main.c", "", "int x;\n")];
    let said = |remarks| inspected_in(&files, Context { remarks, ..Context::default() });
    assert!(
        told(said("Done.\n**BREAKING:** Area was never right."))
            .concat()
            .starts_with("Note: removes Area")
    );
    assert!(told(said("No breaking change to Area.")).concat().starts_with("Disqualifies"));
    assert_eq!(said("").not_inspected, ["main.c"]);
}

#[test]
fn a_method_is_no_caller_of_a_function_and_an_attribute_can_replace_a_property() {
    let (rust, python) = ("fn f() { s.parse(); }\n", "from files import File\nFile().size\n");
    let property = "class File:\n    @property\n    def size(self):\n        pass\n";
    let attribute = "class File:\n    def __init__(self):\n        self.size = 0\n";
    for files in [
        [("src/lib.rs", "pub fn parse() {}\n", "\n"), ("src/app.rs", rust, rust)],
        [("files.py", property, attribute), ("app.py", python, python)],
    ] {
        assert_eq!(told(inspected(&files)), [""; 0], "{files:?}");
    }
}

#[test]
fn renaming_a_module_breaks_those_that_import_it() {
    let [path, before, _, caller, calls] = PROJECTS[0];
    let mut change = crate::fixtures::change(&[("forms.py", before, &format!("{before}\n"))]);
    change.files[0].old_path = path.to_owned();
    let mentions = [(caller.to_owned(), calls.to_owned())];
    assert_eq!(
        told(crate::inspect(&change, Context { mentions: &mentions, ..Context::default() })),
        ["Disqualifies: removes Area in shapes.py, which app.py:1 still uses"]
    );
}
