/*
 * The flame graph's tree, by function. A node's children are found when it is first wide enough to
 * draw, so the work follows the size of the screen rather than that of the profile.
 */

/**
 * A node stands for several stacks, which differ in their lines or, when inverted, in their callers.
 * @typedef {{
 *   func: number, weight: number, stacks: number[], weights: number[],
 *   parent: FlameNode | null, children: FlameNode[] | null
 * }} FlameNode
 */

class FlameTree {
  /** @param {Data} data @param {Selected} selected @param {boolean} isInverted */
  constructor(data, selected, isInverted) {
    this.data = data;
    this.selected = selected;
    this.isInverted = isInverted;
    /** @type {FlameNode} */
    this.root = {
      func: -1,
      weight: selected.whole,
      stacks: [0],
      weights: [selected.whole],
      parent: null,
      children: null,
    };
  }

  /** @param {FlameNode} node @param {(stack: number, weight: number) => void} visit */
  visitNextLevel(node, visit) {
    const { caller, firstCallee, nextSibling } = this.data.stacks;
    if (!this.isInverted) {
      for (const stack of node.stacks) {
        for (let callee = firstCallee[stack]; callee; callee = nextSibling[callee])
          visit(callee, this.selected.total[callee]);
      }
    } else if (node.parent) {
      node.stacks.forEach((stack, i) => visit(caller[stack], node.weights[i]));
    } else {
      this.selected.self.forEach((weight, stack) => visit(stack, weight));
    }
  }

  /** The heaviest first. @param {FlameNode} parent */
  children(parent) {
    if (parent.children) return parent.children;
    /** @type {Map<number, FlameNode>} */
    const byFunction = new Map();
    this.visitNextLevel(parent, (stack, weight) => {
      if (!stack || !weight) return;
      const func = this.data.stacks.func[stack];
      let child = byFunction.get(func);
      if (!child) {
        child = { func, weight: 0, stacks: [], weights: [], parent, children: null };
        byFunction.set(func, child);
      }
      child.weight += weight;
      child.stacks.push(stack);
      child.weights.push(weight);
    });
    parent.children = [...byFunction.values()].sort(
      (a, b) => b.weight - a.weight || a.func - b.func,
    );
    return parent.children;
  }

  /** As far along a path of functions as the tree goes. @param {number[]} path */
  find(path) {
    let node = this.root;
    for (const func of path) {
      const child = this.children(node).find((other) => other.func === func);
      if (!child) break;
      node = child;
    }
    return node;
  }

  /** From below the root down to the node. @param {FlameNode} node */
  lineage(node) {
    const nodes = [];
    for (let at = node; at.parent; at = at.parent) nodes.push(at);
    return nodes.reverse();
  }

  /** @param {FlameNode} node */
  selfWeight(node) {
    return node.stacks.reduce((sum, stack) => sum + this.selected.self[stack], 0);
  }

  /** Where in its function a node's weight lies, the heaviest first. @param {FlameNode} node */
  sources(node) {
    /** @type {Map<number, number>} */
    const weights = new Map();
    node.stacks.forEach((stack, i) => {
      const location = this.data.stacks.location[stack];
      weights.set(location, (weights.get(location) ?? 0) + node.weights[i]);
    });
    return [...weights]
      .map(([location, weight]) => ({ ...this.data.locations[location], weight }))
      .sort((a, b) => b.weight - a.weight);
  }
}
