<plan format="hcclang-plan" version="4" name="allreduce-4" target="aicpu" origin="compiled" counts="any" grain="10">
  <collective kind="allreduce" ranks="4" in-place="true"/>
  <symmetry parts="5">
    <axis id="0" stride="1" length="2"/>
    <stripe start="0" end="4" strides="1" reversed="0"/>
  </symmetry>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="1" width="1" tenant="1"/>
    <slot id="1" kind="scratch" blocks="1" width="1" copies="3"/>
    <queue id="0">
      <copy piece="0..1" src="0:input[0]" dst="0:slot0[0]"/>
      <signal to="1" flag="ready"/>
      <wait from="1" flag="ready"/>
      <signal to="2" flag="ready"/>
      <wait from="2" flag="ready"/>
      <signal to="2" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="2/5..4/5" src="0:slot0[0]+2/5" dst="2:slot2[0]"/>
      <signal to="2" flag="1"/>
      <wait from="2" flag="1"/>
      <reduce piece="0..2/5" src="0:slot2[0]" dst="0:slot0[0]"/>
      <signal to="1" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="1/5..2/5" src="0:slot0[0]+1/5" dst="1:slot3[0]"/>
      <signal to="1" flag="1"/>
      <wait from="1" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="1" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="0..1/5" src="0:slot0[0]" dst="1:slot2[0]"/>
      <signal to="1" flag="1"/>
      <wait from="1" flag="1"/>
      <copy piece="1/5..2/5" src="0:slot2[0]" dst="0:slot0[0]+1/5"/>
      <signal to="2" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="0..2/5" src="0:slot0[0]" dst="2:slot3[0]"/>
      <signal to="2" flag="1"/>
      <wait from="2" flag="1"/>
      <copy piece="2/5..4/5" src="0:slot3[0]" dst="0:slot0[0]+2/5"/>
      <copy piece="4/5..1" src="0:slot0[0]+4/5" dst="0:slot1[0]"/>
      <signal to="1" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="4/5..1" src="0:slot1[0]" dst="1:slot2[0]"/>
      <signal to="1" flag="1"/>
      <wait from="1" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="2" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="4/5..1" src="0:slot1[0]" dst="2:slot3[0]"/>
      <signal to="2" flag="1"/>
      <wait from="2" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
    </queue>
    <queue id="1">
      <wait from="0" flag="0"/>
      <reduce piece="0..1/5" src="0:slot3[0]" dst="0:slot0[0]"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <reduce piece="4/5..1" src="0:slot2[0]" dst="0:slot0[0]+4/5"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <copy piece="4/5..1" src="0:slot0[0]+4/5" dst="0:slot1[0]"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <reduce piece="4/5..1" src="0:slot3[0]" dst="0:slot0[0]+4/5"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <copy piece="0..1" src="0:slot0[0]" dst="0:input[0]"/>
      <signal to="0" flag="1"/>
    </queue>
  </rank>
  <rank id="2">
    <slot id="0" kind="scratch" blocks="1" width="1" tenant="1"/>
    <slot id="1" kind="scratch" blocks="1" width="1" copies="3"/>
    <queue id="0">
      <copy piece="0..1" src="2:input[0]" dst="2:slot0[0]"/>
      <signal to="3" flag="ready"/>
      <wait from="3" flag="ready"/>
      <signal to="0" flag="ready"/>
      <wait from="0" flag="ready"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="0"/>
      <copy piece="0..2/5" src="2:slot0[0]" dst="0:slot2[0]"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="1"/>
      <reduce piece="2/5..4/5" src="2:slot2[0]" dst="2:slot0[0]+2/5"/>
      <signal to="3" flag="0"/>
      <wait from="3" flag="0"/>
      <copy piece="3/5..4/5" src="2:slot0[0]+3/5" dst="3:slot3[0]"/>
      <signal to="3" flag="1"/>
      <wait from="3" flag="1"/>
      <signal to="2" flag="0"/>
      <wait from="2" flag="1"/>
      <signal to="3" flag="0"/>
      <wait from="3" flag="0"/>
      <copy piece="2/5..3/5" src="2:slot0[0]+2/5" dst="3:slot2[0]"/>
      <signal to="3" flag="1"/>
      <wait from="3" flag="1"/>
      <copy piece="3/5..4/5" src="2:slot2[0]" dst="2:slot0[0]+3/5"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="0"/>
      <copy piece="2/5..4/5" src="2:slot0[0]+2/5" dst="0:slot3[0]"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="1"/>
      <copy piece="0..2/5" src="2:slot3[0]" dst="2:slot0[0]"/>
      <copy piece="4/5..1" src="2:slot0[0]+4/5" dst="2:slot1[0]"/>
      <signal to="3" flag="0"/>
      <wait from="3" flag="0"/>
      <copy piece="4/5..1" src="2:slot1[0]" dst="3:slot2[0]"/>
      <signal to="3" flag="1"/>
      <wait from="3" flag="1"/>
      <signal to="2" flag="0"/>
      <wait from="2" flag="1"/>
      <signal to="2" flag="0"/>
      <wait from="2" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="0"/>
      <copy piece="4/5..1" src="2:slot1[0]" dst="0:slot3[0]"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="1"/>
      <signal to="2" flag="0"/>
      <wait from="2" flag="1"/>
      <signal to="2" flag="0"/>
      <wait from="2" flag="1"/>
    </queue>
    <queue id="1">
      <wait from="2" flag="0"/>
      <reduce piece="2/5..3/5" src="2:slot3[0]" dst="2:slot0[0]+2/5"/>
      <signal to="2" flag="1"/>
      <wait from="2" flag="0"/>
      <reduce piece="4/5..1" src="2:slot2[0]" dst="2:slot0[0]+4/5"/>
      <signal to="2" flag="1"/>
      <wait from="2" flag="0"/>
      <copy piece="4/5..1" src="2:slot0[0]+4/5" dst="2:slot1[0]"/>
      <signal to="2" flag="1"/>
      <wait from="2" flag="0"/>
      <reduce piece="4/5..1" src="2:slot3[0]" dst="2:slot0[0]+4/5"/>
      <signal to="2" flag="1"/>
      <wait from="2" flag="0"/>
      <copy piece="0..1" src="2:slot0[0]" dst="2:input[0]"/>
      <signal to="2" flag="1"/>
    </queue>
  </rank>
</plan>
