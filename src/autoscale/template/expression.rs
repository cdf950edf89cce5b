//! The syntax of what a template writes between `[` and `]`.

use super::Value;
use crate::limits::TEMPLATE_DEPTH;

pub enum Expression {
    Literal(Value),
    /// The function's name, in lower case, and its arguments.
    Call(String, Vec<Expression>),
    /// `subject.key` or `subject[key]`.
    Member(Box<[Expression; 2]>),
}

pub fn parse(text: &str) -> Result<Expression, String> {
    let mut parser = Parser { rest: text.trim_start() };
    let expression = parser.expression(0)?;
    if parser.rest.is_empty() { Ok(expression) } else { Err(parser.expected("nothing more")) }
}

struct Parser<'a> {
    /// Never starts with white space.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn expression(&mut self, depth: usize) -> Result<Expression, String> {
        let mut subject = None;
        for depth in depth..TEMPLATE_DEPTH {
            subject = Some(match subject {
                None => self.operand(depth)?,
                Some(subject) if self.eat('.') => {
                    let key = Expression::Literal(Value::Text(self.word().to_owned()));
                    Expression::Member(Box::new([subject, key]))
                }
                Some(subject) if self.eat('[') => {
                    let key = self.expression(depth)?;
                    self.expect(']')?;
                    Expression::Member(Box::new([subject, key]))
                }
                Some(whole) => return Ok(whole),
            });
        }
        Err("the expression is nested too deeply".to_owned())
    }

    fn operand(&mut self, depth: usize) -> Result<Expression, String> {
        if self.rest.starts_with('\'') {
            return self.quoted().map(|text| Expression::Literal(Value::Text(text)));
        }
        let word = self.word();
        if let Ok(number) = word.parse::<i64>() {
            return Ok(Expression::Literal(Value::Number(number as f64)));
        }
        if word.is_empty() {
            return Err(self.expected("a function, a number or a 'string'"));
        }
        self.expect('(')?;
        let mut arguments = Vec::new();
        while !self.eat(')') {
            if !arguments.is_empty() && !self.eat(',') {
                return Err(self.expected("',' or ')'"));
            }
            arguments.push(self.expression(depth + 1)?);
        }
        Ok(Expression::Call(word.to_ascii_lowercase(), arguments))
    }

    /// A doubled quote stands for one.
    fn quoted(&mut self) -> Result<String, String> {
        let mut parts = Vec::new();
        while let Some(inside) = self.rest.strip_prefix('\'') {
            let (part, rest) = inside.split_once('\'').ok_or("a string in the expression has no closing quote")?;
            parts.push(part);
            self.rest = rest;
        }
        self.rest = self.rest.trim_start();
        Ok(parts.join("'"))
    }

    fn word(&mut self) -> &'a str {
        let end = self.rest.find(|letter: char| !letter.is_alphanumeric() && !"_-$".contains(letter));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        word
    }

    fn eat(&mut self, sign: char) -> bool {
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expect(&mut self, sign: char) -> Result<(), String> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("'{sign}'"))) }
    }

    fn expected(&self, what: &str) -> String {
        match self.rest {
            "" => format!("the expression needs {what} at its end"),
            rest => format!("the expression needs {what} before {:?}", rest.chars().take(20).collect::<String>()),
        }
    }
}
