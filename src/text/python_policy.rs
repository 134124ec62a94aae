//! The `restricted` policy's look at a Python snippet before it runs.
//!
//! It steers a well-meaning author away from what the policy is not for. It is no boundary: allowed modules lead to
//! forbidden ones in ways that no reading of the source can find. The kernel's confinement is the boundary.

use std::collections::BTreeSet;

use ruff_python_ast::{
    Expr, ExprContext, Pattern, Stmt,
    visitor::{self, Visitor},
};
use ruff_text_size::Ranged;

use super::{
    lines,
    syntax::python::{self, ParseError},
};

/// Modules for computing and for reading and writing data. Their submodules are allowed too.
pub const ALLOWED_MODULES: &str = "\
    __future__ abc array base64 binascii bisect calendar cmath collections colorsys configparser contextlib copy csv \
    dataclasses datetime decimal difflib enum fnmatch fractions functools glob graphlib gzip hashlib heapq hmac html \
    io itertools json logging math numbers operator os.path pathlib pprint random re secrets sqlite3 statistics \
    string struct sys textwrap time tomllib typing unicodedata urllib.parse uuid warnings xml zipfile zlib zoneinfo \
    dateutil matplotlib numpy openpyxl pandas polars scipy sklearn sympy yaml";

const DYNAMIC_CODE: [&str; 7] = ["eval", "exec", "compile", "globals", "locals", "vars", "breakpoint"];
const ATTRIBUTE_BY_NAME: [&str; 3] = ["getattr", "setattr", "delattr"];
/// Ordinary programs need these, and they lead nowhere.
const PLAIN_DUNDERS: [&str; 6] = ["__name__", "__doc__", "__init__", "__version__", "__file__", "__slots__"];

/// What the policy does not allow, as lines of `line N: what`, in order.
pub fn violations(source: &str) -> Result<Vec<String>, ParseError> {
    let mut visitor = PolicyVisitor::default();
    python::with_tree(source, |body| visitor.visit_body(body))?;
    let (mut line, mut counted) = (1, 0);
    let by_line = visitor.findings.into_iter().map(|(offset, what)| {
        line += lines::count_breaks(&source.as_bytes()[counted..offset]);
        counted = offset;
        format!("line {line}: {what}")
    });
    let mut findings: Vec<_> = by_line.collect();
    findings.dedup();
    Ok(findings)
}

#[derive(Default)]
struct PolicyVisitor {
    findings: BTreeSet<(usize, String)>,
}

impl PolicyVisitor {
    fn report(&mut self, node: &impl Ranged, kind: &str, name: &str) {
        self.findings.insert((node.start().to_usize(), format!("{kind} '{}'", lines::excerpt(name, 0, 80))));
    }

    /// `import os.path` binds all of `os`, and `sys.modules` holds every module that is loaded.
    fn check_member(&mut self, node: &impl Ranged, module: &str, name: &str) {
        if (module == "os" && name != "path") || (module, name) == ("sys", "modules") {
            self.report(node, "use of", &format!("{module}.{name}"));
        }
    }

    fn check_attribute(&mut self, node: &impl Ranged, name: &str) {
        if is_guarded_dunder(name) {
            self.report(node, "dunder attribute", name);
        }
    }
}

fn is_allowed(module: &str) -> bool {
    let is_within = |allowed| module.strip_prefix(allowed).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    ALLOWED_MODULES.split(' ').any(is_within)
}

fn is_guarded_name(name: &str) -> bool {
    DYNAMIC_CODE.contains(&name) || is_guarded_dunder(name)
}

fn is_guarded_dunder(name: &str) -> bool {
    name.len() > 4 && name.starts_with("__") && name.ends_with("__") && !PLAIN_DUNDERS.contains(&name)
}

impl Visitor<'_> for PolicyVisitor {
    fn visit_stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Import(import) => {
                for alias in import.names.iter().filter(|alias| !is_allowed(&alias.name)) {
                    self.report(alias, "import of", &alias.name);
                }
            }
            Stmt::ImportFrom(import) => {
                let module = ".".repeat(import.level as usize) + import.module.as_deref().unwrap_or_default();
                if is_allowed(&module) {
                    for alias in &import.names {
                        self.check_attribute(alias, &alias.name);
                        self.check_member(alias, &module, &alias.name);
                    }
                } else if !import.names.iter().all(|each| is_allowed(&format!("{module}.{}", each.name))) {
                    self.report(import, "import of", &module);
                }
            }
            _ => visitor::walk_stmt(self, stmt),
        }
    }

    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Name(name) if name.ctx == ExprContext::Load && is_guarded_name(&name.id) => {
                self.report(name, "use of", &name.id);
            }
            Expr::Attribute(attribute) => {
                self.check_attribute(&attribute.attr, &attribute.attr);
                if let Some(owner) = attribute.value.as_name_expr() {
                    self.check_member(attribute, &owner.id, &attribute.attr);
                }
            }
            Expr::Call(call) => {
                if call.func.as_name_expr().is_some_and(|name| ATTRIBUTE_BY_NAME.contains(&name.id.as_str()))
                    && let Some(Expr::StringLiteral(name)) = call.arguments.args.get(1)
                {
                    self.check_attribute(name, name.value.to_str());
                }
            }
            _ => {}
        }
        visitor::walk_expr(self, expr);
    }

    fn visit_pattern(&mut self, pattern: &Pattern) {
        if let Pattern::MatchClass(class) = pattern {
            class.arguments.keywords.iter().for_each(|keyword| self.check_attribute(keyword, &keyword.attr));
        }
        visitor::walk_pattern(self, pattern);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_code_passes() {
        let source = "import re, collections.abc, numpy as np, os.path\nfrom urllib import parse\n\
                      class A(dict):\n    def __init__(self):\n        super().__init__()\n\
                      if __name__ == '__main__':  # eval, import os\n    \
                      print(re.compile('exec'), type(A()).__name__, getattr(A, 'keys'), os.path.sep)\n";
        assert_eq!(violations(source).unwrap(), [""; 0]);
    }

    #[test]
    fn each_finding_is_listed_by_its_line() {
        let source = "import math, os\nfrom subprocess import run\nfrom . import x\nrun = eval\n\
                      def f(a=__import__('os')):\n    return f'{(\n).__class__}'\ngetattr(f, '__glo' 'bals__')\n\
                      ｅxec('')\nmatch f:\n    case object(__dict__=d): os.system('')\nimport mathx\n\
                      from sys import exit, modules\n";
        let expected = [
            "line 1: import of 'os'",
            "line 2: import of 'subprocess'",
            "line 3: import of '.'",
            "line 4: use of 'eval'",
            "line 5: use of '__import__'",
            "line 7: dunder attribute '__class__'",
            "line 8: dunder attribute '__globals__'",
            "line 9: use of 'exec'",
            "line 11: dunder attribute '__dict__'",
            "line 11: use of 'os.system'",
            "line 12: import of 'mathx'",
            "line 13: use of 'sys.modules'",
        ];
        assert_eq!(violations(source).unwrap(), expected);
    }
}
