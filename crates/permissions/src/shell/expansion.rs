//! Reads one word: its quotes, variables and substitutions.

use super::{
    ParseError,
    scanner::{SYNTAX, Scanner},
    word::{Quoting, WordChars},
};

const UNCLOSED: ParseError = "a quote is not closed";
const EVALUATES: ParseError = "it has an expansion that can run a variable's content";

impl<'a> Scanner<'a> {
    /// Reads a word, and gives it with its source.
    pub(super) fn chars(&mut self) -> Result<(WordChars, &'a str), ParseError> {
        let (start, mut chars) = (self.at, WordChars::default());
        while let Some(ch) = self.rest().chars().next() {
            let from = self.at;
            if self.eat("<(") || self.eat(">(") {
                self.substitution()?;
                chars.push(&self.source[from..self.at], Quoting::Pipe);
            } else if " \t\n;&|<>()".contains(ch) || self.rest().starts_with("\\\n") {
                break;
            } else if self.eat("\\") {
                chars.push(self.next_char().ok_or(SYNTAX)?, Quoting::Quoted);
            } else if self.eat("'") {
                let (inside, _) = self.rest().split_once('\'').ok_or(UNCLOSED)?;
                chars.push(inside, Quoting::Quoted);
                self.at += inside.len() + 1;
            } else if self.eat("$'") {
                self.require_bash()?;
                self.c_string(&mut chars)?;
            } else if self.rest().starts_with("$\"") {
                return Err(SYNTAX);
            } else if self.eat("\"") {
                self.interpolated(&mut chars, true)?;
            } else if !self.expansion(&mut chars)? {
                chars.push(self.next_char().ok_or(SYNTAX)?, Quoting::Bare);
            }
        }
        if self.at == start { Err(SYNTAX) } else { Ok((chars, &self.source[start..self.at])) }
    }

    fn next_char(&mut self) -> Option<&'a str> {
        let rest = self.rest();
        let length = rest.chars().next()?.len_utf8();
        self.at += length;
        Some(&rest[..length])
    }

    /// Reads the inside of double quotes, or else a here-document to its end.
    pub(super) fn interpolated(&mut self, chars: &mut WordChars, is_quoted: bool) -> Result<(), ParseError> {
        loop {
            if self.eat("\\\n") || self.expansion(chars)? {
                continue;
            }
            match self.next_char() {
                None if is_quoted => return Err(UNCLOSED),
                None => return Ok(()),
                Some("\"") if is_quoted => return Ok(()),
                Some("\\") if self.rest().starts_with(['$', '`', '"', '\\']) => {
                    chars.push(self.next_char().ok_or(SYNTAX)?, Quoting::Quoted);
                }
                Some(ch) => chars.push(ch, Quoting::Quoted),
            }
        }
    }

    fn c_string(&mut self, chars: &mut WordChars) -> Result<(), ParseError> {
        loop {
            match self.next_char().ok_or(UNCLOSED)? {
                "'" => return Ok(()),
                "\\" => match self.next_char().ok_or(UNCLOSED)? {
                    "n" => chars.push("\n", Quoting::Quoted),
                    "r" => chars.push("\r", Quoting::Quoted),
                    "t" => chars.push("\t", Quoting::Quoted),
                    same @ ("\\" | "'" | "\"") => chars.push(same, Quoting::Quoted),
                    code => chars.push(&format!("\\{code}"), Quoting::Expansion),
                },
                ch => chars.push(ch, Quoting::Quoted),
            }
        }
    }

    /// Reads an expansion, if one starts here.
    fn expansion(&mut self, chars: &mut WordChars) -> Result<bool, ParseError> {
        let start = self.at;
        if self.eat("`") {
            self.backquoted()?;
        } else if self.eat("$((") {
            self.arithmetic()?;
        } else if self.eat("$(") {
            self.substitution()?;
        } else if self.eat("${") {
            let (inside, _) = self.rest().split_once('}').ok_or(UNCLOSED)?;
            if !is_inert_parameter(inside) {
                return Err(EVALUATES);
            }
            self.at += inside.len() + 1;
        } else if let Some(after) = self.rest().strip_prefix('$') {
            if after.starts_with('[') || after.starts_with("\\\n") {
                return Err(EVALUATES);
            }
            match parameter_length(after) {
                0 => return Ok(false),
                length => self.at += 1 + length,
            }
        } else {
            return Ok(false);
        }
        chars.push(&self.source[start..self.at], Quoting::Expansion);
        self.outline[start..self.at].fill(b'.');
        Ok(true)
    }

    fn substitution(&mut self) -> Result<(), ParseError> {
        let start = self.at - 2;
        self.script(true)?;
        self.at += 1;
        self.outline[start..self.at].fill(b'.');
        Ok(())
    }

    fn backquoted(&mut self) -> Result<(), ParseError> {
        let (inside, _) = self.rest().split_once('`').ok_or(UNCLOSED)?;
        if inside.contains('\\') {
            return Err("it has a backslash between backquotes");
        }
        let whole = self.source;
        self.source = &whole[..self.at + inside.len()];
        self.script(false)?;
        self.source = whole;
        self.at += 1;
        Ok(())
    }

    /// Reads `$((…))`. Only numbers are accepted, since arithmetic evaluates variables' contents, substitutions
    /// included.
    fn arithmetic(&mut self) -> Result<(), ParseError> {
        let mut depth = 0_usize;
        while depth > 0 || !self.eat("))") {
            match self.next_char().ok_or(UNCLOSED)? {
                "(" => depth += 1,
                ")" => depth = depth.checked_sub(1).ok_or(SYNTAX)?,
                ch if "0123456789+-*/% ".contains(ch) => {}
                _ => return Err(EVALUATES),
            }
        }
        Ok(())
    }
}

fn parameter_length(text: &str) -> usize {
    if text.starts_with(['?', '$', '!', '#', '@', '*', '-']) {
        return 1;
    }
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

/// Whether `${inside}` only gives text: no indirection, assignment, arithmetic or nested quoting.
fn is_inert_parameter(inside: &str) -> bool {
    let inside = inside.strip_prefix('#').filter(|name| !name.is_empty()).unwrap_or(inside);
    let (name, rest) = inside.split_at(parameter_length(inside));
    let rest = match rest.as_bytes() {
        [b'[', b'0'..=b'9' | b'@' | b'*', b']', ..] => &rest[3..],
        _ => rest,
    };
    let is_known = ["-", ":-", "+", ":+", "#", "%", "/", "^", ","].iter().any(|operator| rest.starts_with(operator));
    let is_text = !rest.contains(['\'', '"', '\\', '`', '(', ')', '{', '[', '\n']);
    !name.is_empty() && name != "!" && (rest.is_empty() || (is_known && is_text))
}
